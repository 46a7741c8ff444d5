//! What preemption did, and is about to do.

use std::collections::BTreeMap;

use heddle_actors::cluster::Cluster;
use heddle_policy::preemption::record;
use heddle_policy::{AppId, Millis};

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

impl Preemptions {
    /// With `app`, only what it lost and what was taken for it.
    pub fn of(cluster: &Cluster, app: Option<AppId>, limit: usize) -> Self {
        let (config, record) = (cluster.config(), cluster.preemptions().read());
        let concerns = |(victim, _): &(&record::Victim, Millis)| {
            app.is_none_or(|app| {
                victim.container.id.app() == app
                    || victim.beneficiary.as_ref().is_some_and(|party| party.app == app)
            })
        };
        let describe = |(victim, at): (&record::Victim, Millis)| Victim {
            at: cluster.clock().to_wall(at),
            container: victim.container.id.to_string(),
            app: victim.container.id.app().to_string(),
            queue: victim.queue.to_string(),
            node: victim.container.node.id.to_string(),
            size: Amount::of(victim.container.size, &config.types),
            rule: victim.rule.code().into(),
            cause: victim.rule.cause().into(),
            for_app: victim.beneficiary.as_ref().map(|party| party.app.to_string()),
            for_queue: victim.beneficiary.as_ref().map(|party| party.queue.to_string()),
            lost_millis: at.saturating_sub(victim.container.granted_at),
        };
        let kills = record.kills.iter().rev().map(|kill| (&kill.victim, kill.at));
        let warnings = record.warnings.iter().map(|warning| (&warning.victim, warning.due));
        let totals = record.totals.iter().map(|(rule, lost)| {
            (rule.code().into(), Losses { containers: lost.containers, lost_millis: lost.millis })
        });
        Self {
            kills: kills.filter(concerns).take(limit).map(describe).collect(),
            warnings: warnings.filter(concerns).take(limit).map(describe).collect(),
            totals: totals.collect(),
        }
    }
}
