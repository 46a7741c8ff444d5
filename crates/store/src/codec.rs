//! Records as JSON, and why one cannot be read.

use heddle_policy::ids::BadId;
use serde::{Deserialize, Serialize};

/// No message quotes the record, which may hold secrets.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RecordError {
    #[error("it is damaged at byte {at}")]
    Damaged { at: usize },
    #[error("it is over {max_bytes} bytes")]
    TooLarge { max_bytes: usize },
    #[error(transparent)]
    BadKey(#[from] BadId),
    #[error("it has no attempt")]
    NoAttempt,
    #[error("it contradicts itself")]
    Inconsistent,
    #[error("its base 64 is damaged")]
    Base64,
    #[error("it is not a record of Hadoop's")]
    NotHadoops,
    #[error("its submission is refused: {0}")]
    Refused(String),
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every key of a record is text")
}

pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, RecordError> {
    serde_json::from_slice(bytes).map_err(|cause| RecordError::Damaged { at: cause.column() })
}
