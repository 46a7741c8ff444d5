//! SASL DIGEST-MD5 (RFC 2831) as Hadoop uses it: a token proves who the client is, and nothing is wrapped.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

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
pub fn challenge(nonce: &str) -> Vec<u8> {
    format!(r#"realm="{REALM}",nonce="{nonce}",qop="auth",charset=utf-8,algorithm=md5-sess"#).into_bytes()
}

/// A client's answer to a challenge, with the proof that the server must give in return.
pub struct ClientStep {
    pub response: Vec<u8>,
    pub expected_proof: Vec<u8>,
}

pub fn answer(challenge: &[u8], token: &Token, cnonce: &str) -> Result<ClientStep, Malformed> {
    let offer = Directives::parse(challenge)?;
    let protections = offer.find("qop")?.unwrap_or("auth");
    if !protections.split(',').any(|qop| qop.trim() == "auth") {
        return Err(Malformed::new(format!(
            "the server demands protection {protections:?}, which is not provided"
        )));
    }
    let username = BASE64_STANDARD.encode(&token.identifier);
    let nonce = offer.require("nonce")?;
    let secret = SessionSecret::new(&username, &token.password, nonce, cnonce);
    let (nonce, cnonce, digest) = (escape(nonce), escape(cnonce), secret.client_digest());
    let response = format!(
        "charset=utf-8,username=\"{username}\",realm=\"{REALM}\",nonce=\"{nonce}\",nc={FIRST_USE},\
         cnonce=\"{cnonce}\",digest-uri=\"{URI}\",maxbuf=65536,response={digest},qop=auth"
    );
    Ok(ClientStep { response: response.into_bytes(), expected_proof: secret.server_proof() })
}

/// A client's response that fits the challenge, and has yet to be checked against a password.
pub struct DigestResponse {
    /// The identifier of the token that the client says it holds.
    pub identifier: Vec<u8>,
    username: String,
    nonce: String,
    cnonce: String,
    digest: String,
}

impl DigestResponse {
    pub fn parse(response: &[u8], nonce: &str) -> Result<Self, Malformed> {
        let given = Directives::parse(response)?;
        for (name, expected) in [("nonce", nonce), ("nc", FIRST_USE), ("realm", REALM), ("digest-uri", URI)] {
            if given.require(name)? != expected {
                return Err(Malformed::new(format!("the digest's {name} does not match the challenge")));
            }
        }
        if given.find("qop")?.is_some_and(|qop| qop != "auth") || given.find("authzid")?.is_some() {
            return Err(Malformed::new("the digest asks for protection or an identity that was not offered"));
        }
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
        })
    }

    /// The server's proof, if the client knew this password.
    pub fn verify(&self, password: &[u8]) -> Option<Vec<u8>> {
        let secret = SessionSecret::new(&self.username, password, &self.nonce, &self.cnonce);
        let matches = secret.client_digest().as_bytes().ct_eq(self.digest.as_bytes());
        bool::from(matches).then(|| secret.server_proof())
    }
}

/// The part of the digest that both directions share.
struct SessionSecret(String);

impl SessionSecret {
    fn new(username: &str, password: &[u8], nonce: &str, cnonce: &str) -> Self {
        Self::from_text(&format!("{username}:{REALM}:{}", BASE64_STANDARD.encode(password)), nonce, cnonce)
    }

    fn from_text(login: &str, nonce: &str, cnonce: &str) -> Self {
        let key = Md5::new().chain_update(Md5::digest(login)).chain_update(format!(":{nonce}:{cnonce}"));
        Self(format!("{:x}:{nonce}:{FIRST_USE}:{cnonce}:auth", key.finalize()))
    }

    fn digest(&self, method: &str, uri: &str) -> String {
        format!("{:x}", Md5::digest(format!("{}:{:x}", self.0, Md5::digest(format!("{method}:{uri}")))))
    }

    fn client_digest(&self) -> String {
        self.digest("AUTHENTICATE", URI)
    }

    fn server_proof(&self) -> Vec<u8> {
        format!("rspauth={}", self.digest("", URI)).into_bytes()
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
        let secret =
            SessionSecret::from_text("chris:elwood.innosoft.com:secret", "OA6MG9tEQGm2hh", "OA6MHXh6VqTrRk");
        assert_eq!(
            secret.digest("AUTHENTICATE", "imap/elwood.innosoft.com"),
            "d388dad90d4bbd760a152321f2143af7"
        );
        assert_eq!(secret.digest("", "imap/elwood.innosoft.com"), "ea40f60335c427b5527b84dbabcdfffd");
    }

    #[test]
    fn only_the_right_password_passes() {
        let answer = answer(&challenge("n1"), &token(), "c\"\\,1").unwrap();
        let response = DigestResponse::parse(&answer.response, "n1").unwrap();
        assert_eq!(response.identifier, token().identifier);
        assert_eq!(response.verify(&token().password), Some(answer.expected_proof));
        assert_eq!(response.verify(&[8; 20]), None);
    }

    #[test]
    fn an_answer_to_another_challenge_is_refused() {
        let answer = answer(&challenge("n1"), &token(), "c1").unwrap();
        assert!(DigestResponse::parse(&answer.response, "n2").is_err());
    }

    #[test]
    fn neither_side_pretends_to_encrypt() {
        assert!(answer(br#"nonce="n",qop="auth-conf""#, &token(), "c").is_err());
        let response = String::from_utf8(answer(&challenge("n"), &token(), "c").unwrap().response).unwrap();
        assert!(
            DigestResponse::parse(response.replace("qop=auth", "qop=auth-conf").as_bytes(), "n").is_err()
        );
    }
}
