//! A principal's name, as Hadoop reads it: a name, perhaps a host, and perhaps a realm.

use std::fmt;
use std::str::FromStr;

const ANY_HOST: &str = "_HOST";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Principal {
    pub name: String,
    pub host: Option<String>,
    pub realm: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:.200?} is not a principal of the form NAME/HOST@REALM")]
pub struct BadPrincipal(String);

impl FromStr for Principal {
    type Err = BadPrincipal;

    fn from_str(text: &str) -> Result<Self, BadPrincipal> {
        fn split(text: &str, at: char) -> (&str, Option<&str>) {
            text.split_once(at).map_or((text, None), |(first, rest)| (first, Some(rest)))
        }
        let (local, realm) = split(text, '@');
        let (name, host) = split(local, '/');
        // The library writes a backslash before a separator that is part of a name.
        let is_plain = |part: &&str| !part.is_empty() && !part.contains(['/', '@', '\\', '\0']);
        if ![Some(name), host, realm].iter().flatten().all(is_plain) {
            return Err(BadPrincipal(text.to_owned()));
        }
        Ok(Self { name: name.into(), host: host.map(Into::into), realm: realm.map(Into::into) })
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.host.iter().try_for_each(|host| write!(f, "/{host}"))?;
        self.realm.iter().try_for_each(|realm| write!(f, "@{realm}"))
    }
}

impl Principal {
    /// `name/_HOST`, in whichever realm the host is.
    pub fn of_service(name: &str) -> Self {
        Self { name: name.into(), host: Some(ANY_HOST.into()), realm: None }
    }

    pub fn is_for_any_host(&self) -> bool {
        self.host.as_deref() == Some(ANY_HOST)
    }

    /// With `host`, in lower case, in place of `_HOST`.
    pub fn on(&self, host: &str) -> Self {
        let host = if self.is_for_any_host() { Some(host.to_lowercase()) } else { self.host.clone() };
        Self { host, ..self.clone() }
    }

    /// Whether `other` is this principal, or is so on some host. It does not ask which host.
    pub fn covers(&self, other: &Self) -> bool {
        let is_on_host = self.host == other.host || self.is_for_any_host() && other.host.is_some();
        self.name == other.name && self.realm == other.realm && is_on_host
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn principal(text: &str) -> Principal {
        text.parse().unwrap()
    }

    #[test]
    fn only_the_middle_part_stands_for_a_host() {
        let on = |text| principal(text).on("Node1.Example").to_string();
        assert_eq!(on("nm/_HOST@R"), "nm/node1.example@R");
        assert_eq!([on("_HOST@R"), on("nm/_host@R")], ["_HOST@R", "nm/_host@R"]);
    }

    #[test]
    fn a_setting_covers_its_service_on_any_host_of_its_realm() {
        let covered =
            ["nm/a@R", "nm@R", "nm/a@S", "rm/a@R"].map(|it| principal("nm/_HOST@R").covers(&principal(it)));
        assert_eq!(covered, [true, false, false, false]);
    }

    #[test]
    fn a_name_with_an_empty_extra_or_escaped_part_is_refused() {
        for text in ["", "a/@R", "@R", "a/b/c@R", "a@b@R", r"root\@R", "a@"] {
            assert!(text.parse::<Principal>().is_err(), "{text}");
        }
    }
}
