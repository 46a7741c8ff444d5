//! Who may do what: access lists, priority limits and lifetimes.

use std::collections::BTreeSet;
use std::fmt;

use crate::config::{CapacityQueueSpec, SchedulerConfig};
use crate::{Millis, Name};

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

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "User {user} does not have permission to submit/update an application in {queue} at priority {priority}"
)]
pub struct PriorityDenied {
    pub user: Name,
    pub queue: Name,
    pub priority: i32,
}

/// The priority that an app gets in a Capacity leaf, on submission or on a change.
pub fn app_priority(
    requested: Option<i32>,
    who: &Identity,
    leaf: &CapacityQueueSpec,
    config: &SchedulerConfig,
) -> Result<i32, PriorityDenied> {
    let entries = if config.acls_enabled { &leaf.priority_acls.0[..] } else { &[] };
    let theirs = || entries.iter().filter(|entry| entry.acl.allows(who));
    let default = || theirs().max_by_key(|entry| entry.max_priority).and_then(|entry| entry.default_priority);
    let priority =
        requested.or_else(default).unwrap_or(leaf.default_app_priority).min(config.max_app_priority);
    if entries.is_empty() || theirs().any(|entry| priority <= entry.max_priority) {
        return Ok(priority);
    }
    Err(PriorityDenied { user: who.user.clone(), queue: leaf.path.clone(), priority })
}

/// How long a queue's apps may live. `None` is for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lifetimes {
    pub maximum: Option<Millis>,
    pub default: Option<Millis>,
}

impl Lifetimes {
    /// The lifetime of an app that asked for `requested`, where `None` and zero ask for the default.
    pub fn clamp(&self, requested: Option<Millis>) -> Option<Millis> {
        match requested {
            None | Some(0) => self.default,
            Some(asked) => Some(self.maximum.map_or(asked, |maximum| asked.min(maximum))),
        }
    }
}
