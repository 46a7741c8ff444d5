//! What preemption did, and is about to do.

use heddle_api::model::{Amount, Losses, Preemptions, Victim};
use heddle_policy::preemption::record;
use heddle_policy::{AppId, Millis};
use heddle_service::ClusterReader;

/// With `app`, only what it lost and what was taken for it.
pub fn preemptions(cluster: &ClusterReader, app: Option<AppId>, limit: usize) -> Preemptions {
    let (config, record) = (cluster.config(), cluster.preemptions());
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
    Preemptions {
        kills: kills.filter(concerns).take(limit).map(describe).collect(),
        warnings: warnings.filter(concerns).take(limit).map(describe).collect(),
        totals: totals.collect(),
    }
}
