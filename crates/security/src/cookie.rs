//! Hadoop's `hadoop.auth` cookie, which stands for a ticket once that has been shown.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heddle_policy::Millis;
use ring::hmac::{self, HMAC_SHA256};

pub const NAME: &str = "hadoop.auth";
/// Daemons that share the secret also sign cookies for names that they took on trust.
const KERBEROS_TYPES: [&str; 2] = ["kerberos", "kerberos-dt"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebUser {
    pub user: String,
    pub principal: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadCookie {
    #[error("The cookie is forged, or was signed with another secret.")]
    Forged,
    #[error("The cookie has expired.")]
    Expired,
    #[error("The cookie does not stand for a Kerberos ticket.")]
    Foreign,
}

pub struct CookieSigner(hmac::Key);

impl CookieSigner {
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(HMAC_SHA256, secret))
    }

    /// `None` for a name that the cookie has no way to hold.
    pub fn issue(&self, WebUser { user, principal }: &WebUser, expires: Millis) -> Option<String> {
        let is_plain = |name: &&String| {
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_graphic() && !b"&\";,\\".contains(&byte))
        };
        let text = format!("u={user}&p={principal}&t={}&e={expires}", KERBEROS_TYPES[0]);
        let signature = BASE64_STANDARD.encode(hmac::sign(&self.0, text.as_bytes()));
        [user, principal].iter().all(is_plain).then(|| format!("\"{text}&s={signature}\""))
    }

    pub fn read(&self, cookie: &str, now: Millis) -> Result<WebUser, BadCookie> {
        let (text, signature) = cookie.trim_matches('"').rsplit_once("&s=").ok_or(BadCookie::Forged)?;
        let signature = BASE64_STANDARD.decode(signature).map_err(|_| BadCookie::Forged)?;
        hmac::verify(&self.0, text.as_bytes(), &signature).map_err(|_| BadCookie::Forged)?;
        let field = |name| {
            let mut values = text.split('&').filter_map(|pair| pair.strip_prefix(name));
            values
                .next()
                .filter(|value| !value.is_empty() && values.next().is_none())
                .ok_or(BadCookie::Foreign)
        };
        // `i` ends a session that has been idle.
        let is_over = |name| field(name).is_ok_and(|end| !end.parse().is_ok_and(|end: Millis| now <= end));
        if !KERBEROS_TYPES.contains(&field("t=")?) || field("e=").is_err() {
            return Err(BadCookie::Foreign);
        } else if is_over("e=") || is_over("i=") {
            return Err(BadCookie::Expired);
        }
        Ok(WebUser { user: field("u=")?.to_owned(), principal: field("p=")?.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ann() -> WebUser {
        WebUser { user: "ann".into(), principal: "ann@R".into() }
    }

    #[test]
    fn a_cookie_holds_until_it_expires_and_only_as_it_was_signed() {
        let signer = CookieSigner::new(b"secret\n");
        let cookie = signer.issue(&ann(), 1000).unwrap();
        assert_eq!([1000, 1001].map(|now| signer.read(&cookie, now)), [Ok(ann()), Err(BadCookie::Expired)]);
        assert_eq!(signer.read(&cookie.replace("u=ann", "u=bob"), 0), Err(BadCookie::Forged));
        assert_eq!(CookieSigner::new(b"secret").read(&cookie, 0), Err(BadCookie::Forged));
    }

    #[test]
    fn a_name_that_another_daemon_took_on_trust_or_that_adds_a_field_is_no_login() {
        let signer = CookieSigner::new(b"secret");
        for text in ["u=ann&p=ann&t=simple&e=9", "u=a&t=kerberos&p=a&t=simple&e=9", "u=a&p=a&t=kerberos"] {
            let cookie =
                format!("{text}&s={}", BASE64_STANDARD.encode(hmac::sign(&signer.0, text.as_bytes())));
            assert_eq!(signer.read(&cookie, 0), Err(BadCookie::Foreign));
        }
        for user in ["a&u=root", ""] {
            assert_eq!(signer.issue(&WebUser { user: user.into(), ..ann() }, 9), None);
        }
    }
}
