//! Users, and the access lists that name them.

use std::collections::BTreeSet;
use std::fmt;

use crate::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub user: Name,
    /// The primary group first.
    pub groups: Vec<Name>,
}

impl Identity {
    pub fn new(user: &str, groups: &[&str]) -> Self {
        Self { user: user.into(), groups: groups.iter().map(|&group| group.into()).collect() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acl {
    pub everybody: bool,
    pub users: BTreeSet<Name>,
    pub groups: BTreeSet<Name>,
}

impl Acl {
    pub fn everybody() -> Self {
        Self { everybody: true, ..Self::default() }
    }

    pub fn nobody() -> Self {
        Self::default()
    }

    /// Users, one space, then groups. A leading space therefore means groups only.
    pub fn parse(text: &str) -> Self {
        let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
        if users.trim() == "*" || groups.trim() == "*" {
            return Self::everybody();
        }
        let names = |list: &str| {
            list.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty()).map(Name::from).collect()
        };
        Self { everybody: false, users: names(users), groups: names(groups) }
    }

    pub fn allows(&self, who: &Identity) -> bool {
        self.everybody
            || self.users.contains(&who.user)
            || who.groups.iter().any(|group| self.groups.contains(group))
    }
}

/// The text that [`Acl::parse`] reads.
impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |names: &BTreeSet<Name>| names.iter().map(|name| &**name).collect::<Vec<_>>().join(",");
        if self.everybody {
            f.write_str("*")
        } else {
            write!(f, "{} {}", list(&self.users), list(&self.groups))
        }
    }
}

/// A leaf's `acl_application_max_priority`. With no entries, anyone may use any priority.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PriorityAcls(pub Vec<PriorityAcl>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PriorityAcl {
    pub acl: Acl,
    pub max_priority: i32,
    pub default_priority: Option<i32>,
}
