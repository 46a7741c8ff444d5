//! SASL DIGEST-MD5 (RFC 2831) as Hadoop uses it: a token proves who the client is.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use super::digest_layer::{CIPHER, DigestLayer, Side};
use super::{Protection, Protections, SecurityLayer};
use crate::Malformed;
use crate::messages::Token;

pub const METHOD: &str = "TOKEN";
pub const MECHANISM: &str = "DIGEST-MD5";
pub const REALM: &str = "default";
const URI: &str = "/default";
const FIRST_USE: &str = "00000001";
/// RFC 2831 keeps a response under this size, and a challenge under half of it.
const MAX_TEXT: usize = 4096;

pub fn random_nonce() -> String {
    BASE64_STANDARD.encode(rand::random::<[u8; 30]>())
}

/// The server's first message.
pub fn challenge(nonce: &str, offered: Protections) -> Vec<u8> {
    let qop = Vec::from_iter(offered.levels().map(Protection::qop)).join(",");
    let has_privacy = offered.levels().any(|level| level == Protection::Privacy);
    let cipher = if has_privacy { format!(r#"cipher="{CIPHER}","#) } else { String::new() };
    format!(r#"realm="{REALM}",nonce="{nonce}",qop="{qop}",charset=utf-8,{cipher}algorithm=md5-sess"#)
        .into_bytes()
}

/// What both ends have once they know the same password.
pub struct Agreement {
    /// The server sends it, and the client expects it.
    pub proof: Vec<u8>,
    pub layer: Option<Box<dyn SecurityLayer>>,
}

fn lists(list: &str, word: &str) -> bool {
    list.split(',').any(|entry| entry.trim().eq_ignore_ascii_case(word))
}

/// A client's response to a challenge.
pub fn answer(
    challenge: &[u8],
    (token, accepted): (&Token, Protections),
    cnonce: &str,
) -> Result<(Vec<u8>, Agreement), Malformed> {
    let offer = Directives::parse(challenge)?;
    let (qops, ciphers) = (offer.find("qop")?.unwrap_or("auth"), offer.find("cipher")?.unwrap_or_default());
    let is_offered = |&level: &Protection| {
        lists(qops, level.qop()) && (level != Protection::Privacy || lists(ciphers, CIPHER))
    };
    let level = accepted.choose(Protection::ALL.into_iter().filter(is_offered).collect())?;
    let username = BASE64_STANDARD.encode(&token.identifier);
    let nonce = offer.require("nonce")?;
    let secret = SessionSecret::new(&username, &token.password, [nonce, cnonce], level);
    let (nonce, cnonce, digest, qop) = (escape(nonce), escape(cnonce), secret.client_digest(), level.qop());
    let cipher = if level == Protection::Privacy { format!(",cipher=\"{CIPHER}\"") } else { String::new() };
    let response = format!(
        "charset=utf-8,username=\"{username}\",realm=\"{REALM}\",nonce=\"{nonce}\",nc={FIRST_USE},\
         cnonce=\"{cnonce}\",digest-uri=\"{URI}\",maxbuf=65536,response={digest},qop={qop}{cipher}"
    );
    Ok((response.into_bytes(), secret.agreement(Side::Client)))
}

/// A client's response that fits the challenge, and has yet to be checked against a password.
pub struct DigestResponse {
    /// The identifier of the token that the client says it holds.
    pub identifier: Vec<u8>,
    username: String,
    nonce: String,
    cnonce: String,
    digest: String,
    level: Protection,
}

impl DigestResponse {
    pub fn parse(response: &[u8], nonce: &str, offered: Protections) -> Result<Self, Malformed> {
        let given = Directives::parse(response)?;
        for (name, expected) in [("nonce", nonce), ("nc", FIRST_USE), ("realm", REALM), ("digest-uri", URI)] {
            if given.require(name)? != expected {
                return Err(Malformed::new(format!("the digest's {name} does not match the challenge")));
            }
        }
        let (qop, cipher) = (given.find("qop")?.unwrap_or("auth"), given.find("cipher")?);
        let is_chosen = |&level: &Protection| {
            level.qop() == qop && (level != Protection::Privacy || cipher == Some(CIPHER))
        };
        let (Some(level), None) = (offered.levels().find(is_chosen), given.find("authzid")?) else {
            return Err(Malformed::new("the digest asks for protection or an identity that was not offered"));
        };
        let username = given.require("username")?;
        let identifier = BASE64_STANDARD
            .decode(username)
            .map_err(|_| Malformed::new("the digest's username is not Base64"))?;
        Ok(Self {
            identifier,
            username: username.into(),
            nonce: nonce.into(),
            cnonce: given.require("cnonce")?.into(),
            digest: given.require("response")?.into(),
            level,
        })
    }

    /// `None` unless the client knew this password.
    pub fn verify(&self, password: &[u8]) -> Option<Agreement> {
        let secret = SessionSecret::new(&self.username, password, [&self.nonce, &self.cnonce], self.level);
        let matches = secret.client_digest().as_bytes().ct_eq(self.digest.as_bytes());
        bool::from(matches).then(|| secret.agreement(Side::Server))
    }
}

/// What both directions share.
struct SessionSecret {
    key: [u8; 16],
    /// The start of what each digest covers.
    prefix: String,
    level: Protection,
}

impl SessionSecret {
    fn new(username: &str, password: &[u8], nonces: [&str; 2], level: Protection) -> Self {
        Self::from_text(&format!("{username}:{REALM}:{}", BASE64_STANDARD.encode(password)), nonces, level)
    }

    fn from_text(login: &str, [nonce, cnonce]: [&str; 2], level: Protection) -> Self {
        let key =
            Md5::new().chain_update(Md5::digest(login)).chain_update(format!(":{nonce}:{cnonce}")).finalize();
        Self {
            prefix: format!("{key:x}:{nonce}:{FIRST_USE}:{cnonce}:{}", level.qop()),
            key: key.into(),
            level,
        }
    }

    fn is_wrapped(&self) -> bool {
        self.level != Protection::Authentication
    }

    fn digest(&self, method: &str, uri: &str) -> String {
        let body = if self.is_wrapped() { ":00000000000000000000000000000000" } else { "" };
        format!(
            "{:x}",
            Md5::digest(format!("{}:{:x}", self.prefix, Md5::digest(format!("{method}:{uri}{body}"))))
        )
    }

    fn client_digest(&self) -> String {
        self.digest("AUTHENTICATE", URI)
    }

    fn agreement(&self, side: Side) -> Agreement {
        let layer = || Box::new(DigestLayer::new(&self.key, side, self.level == Protection::Privacy)) as _;
        Agreement {
            proof: format!("rspauth={}", self.digest("", URI)).into_bytes(),
            layer: self.is_wrapped().then(layer),
        }
    }
}

fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"")
}

/// A comma-separated list of `name=value` and `name="value"`.
struct Directives<'a>(Vec<(&'a str, String)>);

impl<'a> Directives<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        if bytes.len() > MAX_TEXT {
            return Err(Malformed::new(format!("the digest is over the limit of {MAX_TEXT} bytes")));
        }
        let mut rest = str::from_utf8(bytes).map_err(|_| Malformed::new("the digest is not UTF-8"))?;
        let mut found = Vec::new();
        loop {
            rest = rest.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
            if rest.is_empty() {
                return Ok(Self(found));
            }
            let (name, value) =
                rest.split_once('=').ok_or(Malformed::new("a digest directive has no value"))?;
            let (value, after) = split_value(value.trim_start())?;
            found.push((name.trim_end(), value));
            rest = after;
        }
    }

    fn find(&self, name: &str) -> Result<Option<&str>, Malformed> {
        let mut values = self.0.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
        match (values.next(), values.next()) {
            (first, None) => Ok(first.map(|(_, value)| value.as_str())),
            _ => Err(Malformed::new(format!("the digest repeats {name}"))),
        }
    }

    fn require(&self, name: &str) -> Result<&str, Malformed> {
        self.find(name)?.ok_or_else(|| Malformed::new(format!("the digest lacks {name}")))
    }
}

/// The value at the front of `text`, and what follows it.
fn split_value(text: &str) -> Result<(String, &str), Malformed> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_once(',').unwrap_or((text, ""));
        return Ok((value.trim_end().into(), rest));
    };
    let mut value = String::new();
    let mut chars = quoted.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' => return Ok((value, chars.as_str())),
            '\\' => value.extend(chars.next()),
            _ => value.push(c),
        }
    }
    Err(Malformed::new("a quoted digest value never ends"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> Token {
        Token { identifier: vec![0xFB, 0xFF, 1, 2], password: vec![9; 20], ..Token::default() }
    }

    #[test]
    fn the_digests_match_the_worked_example_of_rfc_2831() {
        let secret = SessionSecret::from_text(
            "chris:elwood.innosoft.com:secret",
            ["OA6MG9tEQGm2hh", "OA6MHXh6VqTrRk"],
            Protection::Authentication,
        );
        assert_eq!(
            secret.digest("AUTHENTICATE", "imap/elwood.innosoft.com"),
            "d388dad90d4bbd760a152321f2143af7"
        );
        assert_eq!(secret.digest("", "imap/elwood.innosoft.com"), "ea40f60335c427b5527b84dbabcdfffd");
    }

    fn response(offered: Protections, accepted: Protections) -> Result<(Vec<u8>, Agreement), Malformed> {
        answer(&challenge("n1", offered), (&token(), accepted), "c\"\\,1")
    }

    #[test]
    fn only_the_right_password_passes() {
        for levels in Protection::ALL.map(Protections::from) {
            let (text, expected) = response(levels, levels).unwrap();
            let response = DigestResponse::parse(&text, "n1", levels).unwrap();
            assert_eq!(response.identifier, token().identifier);
            assert_eq!(response.verify(&token().password).unwrap().proof, expected.proof);
            assert!(response.verify(&[8; 20]).is_none());
        }
    }

    #[test]
    fn an_answer_to_another_challenge_is_refused() {
        let plain = Protections::default();
        assert!(DigestResponse::parse(&response(plain, plain).unwrap().0, "n2", plain).is_err());
    }

    #[test]
    fn neither_side_settles_for_less_than_it_is_set_to() {
        let (plain, private, any) =
            (Protections::default(), Protection::Privacy.into(), Protection::ALL.into_iter().collect());
        assert!(response(plain, private).is_err() && response(private, plain).unwrap().1.layer.is_some());
        assert!(DigestResponse::parse(&response(plain, plain).unwrap().0, "n1", private).is_err());
        assert_eq!(
            DigestResponse::parse(&response(any, any).unwrap().0, "n1", any).unwrap().level,
            Protection::Privacy
        );
    }
}
