//! The levels of `hadoop.rpc.protection`.

use std::fmt;

use crate::Malformed;

/// Each has the bit that GSSAPI gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Authentication = 1,
    Integrity = 2,
    Privacy = 4,
}

/// The levels that one end accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protections(pub(super) u8);

impl Protection {
    /// The weakest first.
    pub const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];

    pub fn name(self) -> &'static str {
        match self {
            Self::Authentication => "authentication",
            Self::Integrity => "integrity",
            Self::Privacy => "privacy",
        }
    }

    /// Its name in SASL.
    pub(super) fn qop(self) -> &'static str {
        match self {
            Self::Authentication => "auth",
            Self::Integrity => "auth-int",
            Self::Privacy => "auth-conf",
        }
    }
}

impl Default for Protections {
    fn default() -> Self {
        Protection::Authentication.into()
    }
}

impl From<Protection> for Protections {
    fn from(level: Protection) -> Self {
        Self(level as u8)
    }
}

impl FromIterator<Protection> for Protections {
    fn from_iter<I: IntoIterator<Item = Protection>>(levels: I) -> Self {
        Self(levels.into_iter().fold(0, |mask, level| mask | level as u8))
    }
}

impl Protections {
    pub(super) fn levels(self) -> impl Iterator<Item = Protection> {
        Protection::ALL.into_iter().filter(move |&level| self.0 & level as u8 != 0)
    }

    /// The strongest that the server offers too, or else any that is stronger than one of these.
    pub(super) fn choose(self, offered: Self) -> Result<Protection, Malformed> {
        let stronger = || offered.levels().find(|&level| self.levels().any(|own| (own as u8) < level as u8));
        Self(self.0 & offered.0).levels().last().or_else(stronger).ok_or_else(|| {
            Malformed::new(format!(
                "hadoop.rpc.protection is \"{self}\" here, and \"{offered}\" on the server"
            ))
        })
    }
}

impl fmt::Display for Protections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.levels().map(Protection::name)).join(","))
    }
}
