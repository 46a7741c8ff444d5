//! What preemption did, and is about to do.

use std::collections::BTreeMap;

use heddle_policy::Millis;
use heddle_policy::config::ResourceTypes;
use heddle_policy::preemption::record;

use super::Amount;

records! {
    pub struct Preemptions {
        /// Newest first.
        pub kills: Vec<Victim>,
        /// The containers under warning now.
        pub warnings: Vec<Victim>,
        /// Since start-up, by rule.
        pub totals: BTreeMap<String, Losses>,
    }

    pub struct Victim {
        /// When it was killed. For a warning, the earliest that it may be.
        pub at: u64,
        pub container: String,
        pub app: String,
        pub queue: String,
        pub node: String,
        pub size: Amount,
        /// A stable code, such as `GUARANTEE`.
        pub rule: String,
        pub cause: String,
        /// The application that the space was freed for.
        pub for_app: Option<String>,
        pub for_queue: Option<String>,
        /// The running time that is lost.
        pub lost_millis: u64,
    }

    pub struct Losses {
        pub containers: u64,
        pub lost_millis: u64,
    }
}

impl Victim {
    /// The time of the kill is given on the steady clock, and on the wall clock.
    pub fn of(victim: &record::Victim, at: Millis, wall: Millis, types: &ResourceTypes) -> Self {
        Self {
            at: wall,
            container: victim.container.id.to_string(),
            app: victim.container.id.app().to_string(),
            queue: victim.queue.to_string(),
            node: victim.container.node.id.to_string(),
            size: Amount::of(victim.container.size, types),
            rule: victim.rule.code().into(),
            cause: victim.rule.cause().into(),
            for_app: victim.beneficiary.as_ref().map(|party| party.app.to_string()),
            for_queue: victim.beneficiary.as_ref().map(|party| party.queue.to_string()),
            lost_millis: at.saturating_sub(victim.container.granted_at),
        }
    }
}
