//! Hadoop's token storage format, which a launch context and a token file share.

use std::collections::BTreeMap;

use crate::messages::{Credentials, CredentialsKv, Token};
use crate::schema::HasSchema;
use crate::{Malformed, frame};

const MAGIC: &[u8] = b"HDTS";
const WRITABLE: u8 = 0;
const PROTOBUF: u8 = 1;
/// The most tokens, and the most secrets, that one set may hold.
pub const MAX_ENTRIES: usize = 10_000;

impl Credentials {
    /// Reads either format. Trailing bytes are ignored, since Spark sends its buffer's padding too.
    pub fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        match bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first) {
            Some((&WRITABLE, body)) => Reader(body).credentials(),
            Some((&PROTOBUF, mut body)) => {
                let encoded = frame::take_delimited(&mut body)?;
                if Self::SCHEMA.has_more_entries_than(MAX_ENTRIES, encoded) {
                    return Err(too_many());
                }
                Ok(prost::Message::decode(encoded)?)
            }
            _ => Err(Malformed::new("the credentials are not in Hadoop's token storage format")),
        }
    }

    /// Writes the format that every Hadoop version reads.
    pub fn write(&self) -> Vec<u8> {
        let mut out = [MAGIC, &[WRITABLE]].concat();
        put_length(&mut out, self.tokens.len());
        for entry in &self.tokens {
            put_bytes(&mut out, entry.alias.as_bytes());
            entry.token.clone().unwrap_or_default().put_writable(&mut out);
        }
        put_length(&mut out, self.secrets.len());
        for entry in &self.secrets {
            put_bytes(&mut out, entry.alias.as_bytes());
            put_bytes(&mut out, entry.secret());
        }
        out
    }

    /// Files a token under its service, in place of any that was there.
    pub fn add_token(&mut self, token: Token) {
        self.tokens.retain(|entry| entry.alias != token.service);
        self.tokens.push(CredentialsKv { alias: token.service.clone(), token: Some(token), secret: None });
    }

    pub fn all_tokens(&self) -> impl Iterator<Item = &Token> {
        self.tokens.iter().filter_map(|entry| entry.token.as_ref())
    }

    pub fn token_of_kind(&self, kind: &str) -> Option<&Token> {
        self.all_tokens().find(|token| token.kind == kind)
    }
}

impl FromIterator<Token> for Credentials {
    /// Of several for one service, the last counts.
    fn from_iter<I: IntoIterator<Item = Token>>(tokens: I) -> Self {
        let by_service: BTreeMap<_, _> =
            tokens.into_iter().map(|token| (token.service.clone(), token)).collect();
        let entry = |(alias, token)| CredentialsKv { alias, token: Some(token), secret: None };
        Self { tokens: by_service.into_iter().map(entry).collect(), secrets: Vec::new() }
    }
}

impl Token {
    /// Reads one token as the storage format holds it, which is also how it travels through REST.
    pub fn read_writable(bytes: &[u8]) -> Result<Self, Malformed> {
        Reader(bytes).token()
    }

    pub(crate) fn put_writable(&self, out: &mut Vec<u8>) {
        for part in [&self.identifier, &self.password, self.kind.as_bytes(), self.service.as_bytes()] {
            put_bytes(out, part);
        }
    }
}

fn too_many() -> Malformed {
    Malformed::new(format!("the credentials hold more than {MAX_ENTRIES} entries"))
}

/// Hadoop's own variable-length integer: up to 127 in one byte, or else -112 less the count of bytes to come.
const LENGTH_MARKER: i8 = -112;

/// Writes a number as Hadoop's `vint` or `vlong`.
pub fn put_length(out: &mut Vec<u8>, length: usize) {
    let bytes = (length as u64).to_be_bytes();
    let significant = &bytes[(length as u64 | 1).leading_zeros() as usize / 8..];
    if length > 127 {
        out.push((LENGTH_MARKER - significant.len() as i8) as u8);
    }
    out.extend(significant);
}

pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_length(out, bytes.len());
    out.extend(bytes);
}

pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    fn credentials(&mut self) -> Result<Credentials, Malformed> {
        let tokens = self.entries(|from| Ok((Some(from.token()?), None)))?;
        let secrets = self.entries(|from| Ok((None, Some(from.bytes()?))))?;
        Ok(Credentials { tokens, secrets })
    }

    fn token(&mut self) -> Result<Token, Malformed> {
        Ok(Token {
            identifier: self.bytes()?,
            password: self.bytes()?,
            kind: self.text()?,
            service: self.text()?,
        })
    }

    fn entries(
        &mut self,
        value: impl Fn(&mut Self) -> Result<(Option<Token>, Option<Vec<u8>>), Malformed>,
    ) -> Result<Vec<CredentialsKv>, Malformed> {
        let count = self.length()?;
        if count > MAX_ENTRIES {
            return Err(too_many());
        }
        let entry = |_| {
            let alias = self.text()?;
            value(self).map(|(token, secret)| CredentialsKv { alias, token, secret })
        };
        (0..count).map(entry).collect()
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed::new("the credentials end too soon"))
    }

    /// Below -120, the marker stands for a negative number.
    pub fn number(&mut self) -> Result<i64, Malformed> {
        let (count, sign) = match self.take(1)?[0] as i8 {
            small @ LENGTH_MARKER.. => return Ok(small.into()),
            marker @ -120.. => (LENGTH_MARKER - marker, 0),
            marker => (-120 - marker, -1),
        };
        Ok(self.take(count as usize)?.iter().fold(0, |number, &byte| number << 8 | i64::from(byte)) ^ sign)
    }

    fn length(&mut self) -> Result<usize, Malformed> {
        let length = u32::try_from(self.number()?).map(|length| length as usize);
        length.map_err(|_| Malformed::new("the credentials hold a negative or oversized length"))
    }

    /// A key and its value. The compressed names of the files that they came from follow, and are passed over.
    fn setting(&mut self) -> Result<(String, String), Malformed> {
        let setting = (self.text()?, self.text()?);
        for _ in 0..self.fixed_length()? {
            let length = self.fixed_length()?;
            self.take(length)?;
        }
        Ok(setting)
    }

    /// Four bytes, where -1 stands for nothing.
    fn fixed_length(&mut self) -> Result<usize, Malformed> {
        let length = self.take(4)?.iter().fold(0, |length: i32, &byte| length << 8 | i32::from(byte));
        Ok(length.max(0) as usize)
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>, Malformed> {
        let length = self.length()?;
        self.take(length).map(Vec::from)
    }

    pub fn text(&mut self) -> Result<String, Malformed> {
        String::from_utf8(self.bytes()?).map_err(|_| Malformed::new("a name in the credentials is not UTF-8"))
    }
}

impl crate::messages::ContainerLaunchContext {
    /// Empty if it carries none.
    pub fn credentials(&self) -> Result<Credentials, Malformed> {
        let stored = self.tokens.as_deref().filter(|stored| !stored.is_empty());
        stored.map_or_else(|| Ok(Credentials::default()), Credentials::read)
    }

    /// The submitter's settings for renewing its tokens.
    pub fn token_settings(&self, max_bytes: usize) -> Result<BTreeMap<String, String>, Malformed> {
        let mut reader = match self.tokens_conf() {
            [] => return Ok(BTreeMap::new()),
            long if long.len() > max_bytes => {
                return Err(Malformed::new(format!("their settings are over {max_bytes} bytes")));
            }
            bytes => Reader(bytes),
        };
        (0..reader.length()?).map(|_| reader.setting()).collect()
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    fn sample() -> Credentials {
        let secret = CredentialsKv { alias: "shuffle".into(), token: None, secret: Some(vec![7; 300]) };
        let mut credentials = Credentials { tokens: vec![], secrets: vec![secret] };
        let (kind, service) = ("HDFS_DELEGATION_TOKEN".into(), "10.0.0.1:8020".into());
        credentials.add_token(Token { identifier: vec![1; 128], password: vec![2; 20], kind, service });
        credentials
    }

    #[test]
    fn lengths_are_hadoops_vints_and_not_protobufs() {
        for (length, bytes) in [(0, &[0][..]), (127, &[0x7F]), (128, &[0x8F, 0x80]), (300, &[0x8E, 1, 0x2C])]
        {
            let mut out = Vec::new();
            put_length(&mut out, length);
            assert_eq!(out, bytes);
            assert_eq!(Reader(bytes).length(), Ok(length));
        }
    }

    #[test]
    fn both_formats_read_back_with_padding_after_them() {
        let protobuf = [b"HDTS\x01".to_vec(), sample().encode_length_delimited_to_vec()].concat();
        for mut bytes in [sample().write(), protobuf] {
            bytes.extend([0; 40]);
            assert_eq!(Credentials::read(&bytes), Ok(sample()));
        }
    }

    #[test]
    fn credentials_that_are_cut_short_anywhere_are_refused() {
        let bytes = sample().write();
        assert!((0..bytes.len()).all(|cut| Credentials::read(&bytes[..cut]).is_err()));
    }

    #[test]
    fn a_token_replaces_the_one_for_the_same_service() {
        let mut credentials = sample();
        credentials.add_token(Token {
            kind: "new".into(),
            service: "10.0.0.1:8020".into(),
            ..Token::default()
        });
        assert_eq!(credentials.tokens.len(), 1);
        assert!(credentials.token_of_kind("new").is_some());
    }
}
