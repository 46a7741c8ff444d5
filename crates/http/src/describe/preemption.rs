//! What preemption did, and is about to do.

use heddle_api::model::{Losses, Preemptions, Victim};
use heddle_policy::preemption::record;
use heddle_policy::{AppId, Millis};
use heddle_service::ClusterReader;

/// With `app`, only what it lost and what was taken for it. `earlier` kills come from the history.
pub fn preemptions(
    cluster: &ClusterReader,
    app: Option<AppId>,
    limit: usize,
    earlier: Vec<Victim>,
) -> Preemptions {
    let (config, record) = (cluster.config(), cluster.preemptions());
    let concerns = |(victim, _): &(&record::Victim, Millis)| {
        app.is_none_or(|app| {
            victim.container.id.app() == app
                || victim.beneficiary.as_ref().is_some_and(|party| party.app == app)
        })
    };
    let describe = |(victim, at)| Victim::of(victim, at, cluster.clock().to_wall(at), &config.types);
    let kills = record.kills.iter().rev().map(|kill| (&kill.victim, kill.at));
    let warnings = record.warnings.iter().map(|warning| (&warning.victim, warning.due));
    let totals = record.totals.iter().map(|(rule, lost)| {
        (rule.code().into(), Losses { containers: lost.containers, lost_millis: lost.millis })
    });
    Preemptions {
        kills: kills.filter(concerns).map(describe).chain(earlier).take(limit).collect(),
        warnings: warnings.filter(concerns).take(limit).map(describe).collect(),
        totals: totals.collect(),
    }
}
