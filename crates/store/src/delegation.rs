//! The records of the server's own delegation tokens.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use heddle_policy::Millis;
use heddle_wire::Message;
use heddle_wire::messages::YarnDelegationTokenIdentifier;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub(crate) const KEYS: &str = "delegation-keys";
/// The token's sequence number follows.
pub(crate) const TOKEN: &str = "delegation-token-";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DelegationKeys {
    pub last_sequence_number: i32,
    /// The newest is last.
    pub keys: Vec<DelegationKey>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DelegationKey {
    pub id: i32,
    #[serde(serialize_with = "put_bytes", deserialize_with = "read_bytes")]
    pub bytes: Vec<u8>,
    pub made_at: Millis,
    /// When the last token that it could sign ends. Hadoop drops the key then.
    #[serde(default)]
    pub expires: Millis,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedToken {
    #[serde(serialize_with = "put_bytes", deserialize_with = "read_bytes")]
    pub identifier: Vec<u8>,
    pub expires: Millis,
    /// How its owner was known, as in an application's record.
    pub proved: bool,
    pub other_account: bool,
}

impl SavedToken {
    pub fn number(&self) -> Option<i32> {
        Some(YarnDelegationTokenIdentifier::decode(&*self.identifier).ok()?.sequence_number)
    }
}

#[derive(Default)]
pub struct SavedTokens {
    pub keys: DelegationKeys,
    pub tokens: Vec<SavedToken>,
}

fn put_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64.encode(bytes))
}

fn read_bytes<'de, D: Deserializer<'de>>(text: D) -> Result<Vec<u8>, D::Error> {
    BASE64.decode(String::deserialize(text)?).map_err(de::Error::custom)
}
