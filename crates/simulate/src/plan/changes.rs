//! How queues, applications and containers fare with a change and without it.

use std::collections::HashSet;

use heddle_api::model::Amount;
use heddle_api::model::plan::{AppChange, HoldingChange, QueueChange, Risk};
use heddle_policy::Resources;
use heddle_policy::preemption::record::Kill;
use heddle_policy::view::{QueueView, SchedulerView};

pub fn queues(before: &SchedulerView, after: &SchedulerView) -> Vec<QueueChange> {
    let removed = before.queues.iter().filter(|queue| after.queue(&queue.path).is_none());
    let change = |queue: &QueueView| {
        let state = |view: &SchedulerView| view.queue(&queue.path).map(|it| it.state.name().to_owned());
        let (queue, apps) = (queue.path.to_string(), queue.app_counts.total());
        QueueChange { queue, before: state(before), after: state(after), apps }
    };
    after.queues.iter().chain(removed).map(change).filter(|change| change.before != change.after).collect()
}

pub fn holdings(now: &SchedulerView, without: &SchedulerView, with: &SchedulerView) -> Vec<HoldingChange> {
    let change = |leaf: &QueueView| {
        let held = |view: &SchedulerView| {
            view.queue(&leaf.path).map_or(Resources::NONE, |queue| queue.usage.sum().allocated.amount)
        };
        let [now, unchanged, changed] =
            [now, without, with].map(|it| Amount::of(held(it), &now.config.types));
        let queue = leaf.path.to_string();
        (held(without) != held(with)).then_some(HoldingChange {
            queue,
            now,
            without: unchanged,
            with: changed,
        })
    };
    now.leaves().filter_map(change).collect()
}

/// The applications that have no container now, have one in `there`, and have none in `elsewhere`.
pub fn starting(now: &SchedulerView, there: &SchedulerView, elsewhere: &SchedulerView) -> Vec<AppChange> {
    let apps = now.leaves().flat_map(|leaf| leaf.apps.iter().map(move |app| (leaf, app)));
    let starting = apps.filter_map(|(leaf, app)| {
        let held =
            |view: &SchedulerView| view.app(app.id).map_or(0, |(_, it)| it.usage.sum().allocated.containers);
        (held(now) == 0 && held(elsewhere) == 0 && held(there) > 0).then(|| AppChange {
            app: app.id.to_string(),
            user: app.user.to_string(),
            queue: leaf.path.to_string(),
            reason: app.waits.first().map(|wait| wait.blocked.reason.code().to_owned()),
            containers: held(there),
        })
    });
    starting.collect()
}

pub fn risks(now: &SchedulerView, kills: &[Kill], anyway: &[Kill]) -> Vec<Risk> {
    let anyway: HashSet<_> = anyway.iter().map(|kill| kill.victim.container.id).collect();
    let risk = |Kill { victim, at }: &Kill| Risk {
        container: victim.container.id.to_string(),
        app: victim.container.id.app().to_string(),
        queue: victim.queue.to_string(),
        node: victim.container.node.id.to_string(),
        size: Amount::of(victim.container.size, &now.config.types),
        rule: victim.rule.code().to_owned(),
        after_seconds: (at - now.at) / 1000,
        anyway: anyway.contains(&victim.container.id),
    };
    kills.iter().map(risk).collect()
}
