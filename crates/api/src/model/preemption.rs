//! What preemption did, and is about to do.

use std::collections::BTreeMap;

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
