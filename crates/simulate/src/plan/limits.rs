//! The limits of queues and users that differ between two snapshots.

use std::collections::HashMap;

use heddle_api::model::Amount;
use heddle_api::model::plan::{Limit, LimitChange};
use heddle_policy::view::{QueueView, SchedulerView};
use heddle_policy::{Name, Partition, Resources};

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Amount(Resources),
    Number(f64),
}

/// A limit's name, label and user.
type Key<'a> = (&'static str, Option<&'a Name>, Option<&'a Name>);

fn amount(amount: Resources) -> Option<Value> {
    (amount.mb() < i64::from(i32::MAX) << 20).then_some(Value::Amount(amount))
}

/// A setting keeps the digits that it was written with.
fn setting(number: f32) -> Option<Value> {
    number.to_string().parse().ok().map(Value::Number)
}

fn count(count: Option<u32>) -> Option<Value> {
    count.map(|count| Value::Number(count.into()))
}

/// `None` is no limit.
fn limits<'a>(view: &'a SchedulerView, queue: &'a QueueView) -> Vec<(Key<'a>, Option<Value>)> {
    let mut all = Vec::new();
    for ((on, figures), partition) in view.partitions.iter().zip(&queue.partitions).zip((0..).map(Partition))
    {
        let label = Some(&on.label).filter(|label| !label.is_empty());
        all.push((("guarantee", label, None), amount(figures.entitlement.guaranteed)));
        all.push((("maximum", label, None), amount(figures.entitlement.maximum)));
        all.push((("AM limit", label, None), amount(figures.am_limit)));
        for user in &queue.users {
            all.push((("user limit", label, Some(&user.name)), amount(user.limit[partition])));
        }
    }
    let (capacity, fair) = (queue.spec.capacity().filter(|_| queue.is_leaf), queue.spec.fair());
    let whole = [
        ("steady share", amount(queue.fair.steady_share)),
        ("fair share", amount(queue.fair.fair_share)),
        ("weight", fair.and_then(|spec| setting(spec.weight))),
        ("user-limit-factor", capacity.and_then(|spec| setting(spec.user_limit_factor))),
        ("minimum-user-limit-percent", capacity.and_then(|spec| setting(spec.min_user_limit_percent))),
        ("running applications", count(queue.spec.max_running_apps())),
        ("applications", count(queue.app_limits.map(|limits| limits.max_apps))),
        ("applications of one user", count(queue.app_limits.map(|limits| limits.max_apps_per_user))),
        ("largest container", amount(queue.max_allocation).filter(|_| queue.is_leaf)),
    ];
    all.extend(whole.map(|(name, value)| ((name, None, None), value)));
    all
}

/// A queue that is new has all of its limits listed.
pub fn moved(before: &SchedulerView, after: &SchedulerView) -> Vec<LimitChange> {
    let shown = |value: Option<Value>| match value? {
        Value::Amount(amount) => Some(Limit::Amount(Amount::of(amount, &after.config.types))),
        Value::Number(number) => Some(Limit::Number(number)),
    };
    let mut changes = Vec::new();
    for queue in &after.queues {
        let old: HashMap<_, _> =
            before.queue(&queue.path).into_iter().flat_map(|it| limits(before, it)).collect();
        for (key @ (limit, label, user), new) in limits(after, queue) {
            let was = old.get(&key).copied();
            let is_nothing = was.is_none() && new == Some(Value::Amount(Resources::NONE));
            if was.flatten() != new && !is_nothing {
                let (label, user) = (label.map(Name::to_string), user.map(Name::to_string));
                let (queue, before, after) = (queue.path.to_string(), shown(was.flatten()), shown(new));
                changes.push(LimitChange { queue, label, user, limit: limit.to_owned(), before, after });
            }
        }
    }
    changes
}
