//! The kinds of delegation tokens, and what their identifiers say.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use prost::Message;

use crate::Malformed;
use crate::credentials::{Reader, put_bytes, put_length};
use crate::messages::{MasterKey, Token, YarnDelegationTokenIdentifier};

pub const HDFS: &str = "HDFS_DELEGATION_TOKEN";
pub const KMS: &str = "kms-dt";
pub const RESOURCE_MANAGER: &str = "RM_DELEGATION_TOKEN";
pub const TIMELINE: &str = "TIMELINE_DELEGATION_TOKEN";

/// Where a stored token has its identifier. Its bytes are what is signed, and encoding them again would add the empty
/// fields that Java leaves out.
pub const IDENTIFIER_FIELD: u32 = 1;

/// Either alphabet, with or without padding and line breaks, as Hadoop takes it.
pub fn decode_base64(text: &str) -> Result<Vec<u8>, base64::DecodeError> {
    BASE64_URL_SAFE_NO_PAD
        .decode(text.replace(['=', ' ', '\r', '\n'], "").replace('+', "-").replace('/', "_"))
}

impl Token {
    /// The form in which it travels in a URL or a header.
    pub fn to_text(&self) -> String {
        let mut bytes = Vec::new();
        self.put_writable(&mut bytes);
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    pub fn from_text(text: &str) -> Result<Self, Malformed> {
        Self::read_writable(&decode_base64(text).map_err(|_| Malformed::new("the token is not Base64"))?)
    }

    /// What it says of itself, which only its issuer can confirm. `None` for any other kind of token.
    pub fn delegation(&self) -> Option<Result<YarnDelegationTokenIdentifier, Malformed>> {
        match &*self.kind {
            HDFS | KMS => Some(read_writable(&self.identifier)),
            RESOURCE_MANAGER | TIMELINE => Some(Message::decode(&*self.identifier).map_err(Into::into)),
            _ => None,
        }
    }
}

/// A key that signs delegation tokens, and when it expires, as a state store holds them.
pub fn read_key(bytes: &[u8]) -> Result<(MasterKey, u64), Malformed> {
    let mut reader = Reader(bytes);
    let (key_id, expires) = (reader.number()? as i32, reader.number()?.max(0) as u64);
    Ok((MasterKey { key_id, bytes: reader.bytes()? }, expires))
}

pub fn write_key(key: &MasterKey, expires: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_length(&mut bytes, key.key_id.max(0) as usize);
    put_length(&mut bytes, expires.min(i64::MAX as u64) as usize);
    put_bytes(&mut bytes, &key.bytes);
    bytes
}

fn read_writable(identifier: &[u8]) -> Result<YarnDelegationTokenIdentifier, Malformed> {
    let fields = identifier.strip_prefix(&[0]).ok_or(Malformed::new("the token's version is unknown"))?;
    let mut reader = Reader(fields);
    Ok(YarnDelegationTokenIdentifier {
        owner: reader.text()?,
        renewer: reader.text()?,
        real_user: reader.text()?,
        issue_date: reader.number()?,
        max_date: reader.number()?,
        sequence_number: reader.number()? as i32,
        master_key_id: reader.number()? as i32,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDENTIFIER: &[u8] =
        b"\0\x05ann@R\x04yarn\0\x8a\x01\0\0\0\0\0\x8a\x01\0\0\0\0\x09\x8e\x01\x2c\x87\xc7";

    fn token(identifier: &[u8]) -> Token {
        Token {
            identifier: identifier.into(),
            password: vec![0xFF; 20],
            kind: HDFS.into(),
            service: "ha-hdfs:a".into(),
        }
    }

    #[test]
    fn an_hdfs_token_names_its_renewer_and_its_last_day() {
        let read = token(IDENTIFIER).delegation().unwrap().unwrap();
        assert_eq!((&*read.owner, &*read.renewer, read.max_date), ("ann@R", "yarn", (1 << 40) + 9));
        assert_eq!((read.sequence_number, read.master_key_id), (300, -200));
        assert!((0..IDENTIFIER.len()).all(|cut| token(&IDENTIFIER[..cut]).delegation().unwrap().is_err()));
    }

    #[test]
    fn a_token_is_read_back_from_either_alphabet() {
        let text = token(IDENTIFIER).to_text();
        for text in [text.replace('_', "/") + "==\r\n", text] {
            assert_eq!(Token::from_text(&text), Ok(token(IDENTIFIER)));
        }
    }
}
