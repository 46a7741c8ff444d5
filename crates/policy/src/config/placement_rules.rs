//! The rules that choose an app's queue, as they are configured.

use super::DEFAULT_QUEUE_PATH;
use crate::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappingRule {
    pub matcher: Matcher,
    pub action: MappingAction,
    /// What happens when the action's queue cannot be used.
    pub fallback: Fallback,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Matcher {
    Everyone,
    User(Name),
    Group(Name),
    Application(Name),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MappingAction {
    /// A path whose parts may be variables such as `%user`.
    Place {
        target: Name,
        create: bool,
    },
    Reject,
    SetDefaultQueue(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    Skip,
    Reject,
    PlaceDefault,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FairRule {
    Specified {
        create: bool,
    },
    /// With a parent rule, this is `nestedUserQueue`.
    User {
        create: bool,
        parent: Option<Box<Self>>,
    },
    PrimaryGroup {
        create: bool,
        parent: Option<Box<Self>>,
    },
    SecondaryGroupExisting {
        parent: Option<Box<Self>>,
    },
    Default {
        create: bool,
        queue: Name,
    },
    Reject,
}

impl FairRule {
    /// The rules of a file that has no `queuePlacementPolicy`.
    pub fn defaults(user_as_default_queue: bool, create: bool) -> Vec<Self> {
        let mut rules = vec![Self::Specified { create }];
        if user_as_default_queue {
            rules.push(Self::User { create, parent: None });
        }
        if !(user_as_default_queue && create) {
            rules.push(Self::Default { create: true, queue: DEFAULT_QUEUE_PATH.into() });
        }
        rules
    }

    /// Whether no app can get past this rule.
    pub fn is_terminal(&self) -> bool {
        match self {
            Self::Specified { .. } | Self::SecondaryGroupExisting { .. } => false,
            Self::User { create, parent } | Self::PrimaryGroup { create, parent } => {
                *create && parent.as_deref().is_none_or(Self::is_terminal)
            }
            Self::Default { create, .. } => *create,
            Self::Reject => true,
        }
    }
}
