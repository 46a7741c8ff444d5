//! Steady and instantaneous fair shares.

use crate::config::{FairPolicy, FairQueueSpec, Rules};
use crate::fair::weight::app_weight;
use crate::resources::{MAX_KINDS, MEMORY};
use crate::view::{AppShare, AppView, QueueShares, QueueView, SchedulerView, Shares, Stage};
use crate::{Name, Resources};

/// Hadoop's number of bisections. The shares' last digits depend on it.
const BISECTIONS: usize = 25;

/// A queue or an app among its siblings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShareInput {
    pub weight: f32,
    pub minimum: Resources,
    /// Nothing, for a member that takes no part.
    pub maximum: Resources,
}

impl ShareInput {
    fn queue(spec: &FairQueueSpec, cluster: Resources) -> Self {
        Self { weight: spec.weight, minimum: spec.min_resources, maximum: spec.max_share(cluster) }
    }

    fn capped(self, ceiling: Resources) -> Self {
        Self { minimum: self.minimum.min_each(ceiling), maximum: self.maximum.min_each(ceiling), ..self }
    }

    /// The share of a member that the search cannot move.
    fn fixed_share(&self, kind: usize) -> Option<i64> {
        match self.maximum[kind] {
            ..=0 => Some(0),
            _ if self.weight > 0.0 => None,
            _ => Some(self.minimum[kind].max(0)),
        }
    }

    fn share_at(&self, per_weight: f64, kind: usize) -> i64 {
        (f64::from(self.weight) * per_weight).max(self.minimum[kind] as f64).min(self.maximum[kind] as f64)
            as i64
    }
}

fn saturating_sum(amounts: impl Iterator<Item = i64>) -> i64 {
    amounts.fold(0, i64::saturating_add)
}

/// The amount per unit of weight at which the members that are not fixed use up what the others leave.
fn per_weight(members: &[ShareInput], total: i64, kind: usize) -> f64 {
    let movable: Vec<&ShareInput> =
        members.iter().filter(|member| member.fixed_share(kind).is_none()).collect();
    let fixed = saturating_sum(members.iter().filter_map(|member| member.fixed_share(kind)));
    let most = saturating_sum(movable.iter().map(|member| member.maximum[kind]));
    let target = total.saturating_sub(fixed).max(0).min(most);
    let assigned =
        |per_weight| saturating_sum(movable.iter().map(|member| member.share_at(per_weight, kind)));

    let (mut low, mut high) = (0.0, 1.0_f64);
    while high.is_finite() && assigned(high) < target {
        high *= 2.0;
    }
    for _ in 0..BISECTIONS {
        let middle = (low + high) / 2.0;
        match assigned(middle).cmp(&target) {
            std::cmp::Ordering::Equal => return middle,
            std::cmp::Ordering::Less => low = middle,
            std::cmp::Ordering::Greater => high = middle,
        }
    }
    high
}

/// Splits `total` by weight within each member's bounds: memory alone, or every resource under `drf`.
/// Rounding and large minimums can make the parts add up to more than `total`.
pub fn split(policy: FairPolicy, total: Resources, members: &[ShareInput]) -> Vec<Resources> {
    let mut shares = vec![Resources::NONE; members.len()];
    let kinds = if policy == FairPolicy::Drf { 0..MAX_KINDS } else { MEMORY..MEMORY + 1 };
    for kind in kinds {
        if total[kind] == 0 && members.iter().all(|member| member.minimum[kind] == 0) {
            continue;
        }
        let per_weight = per_weight(members, total[kind], kind);
        for (share, member) in shares.iter_mut().zip(members) {
            share[kind] = member.fixed_share(kind).unwrap_or_else(|| member.share_at(per_weight, kind));
        }
    }
    shares
}

/// The steady share of `root` and of every queue below it, in the order of [`FairQueueSpec::walk`].
pub fn steady_shares(root: &FairQueueSpec, cluster: Resources) -> Vec<(Name, Resources)> {
    let mut found = Vec::new();
    let mut ahead = vec![(root, cluster)];
    while let Some((queue, share)) = ahead.pop() {
        found.push((queue.path.clone(), share));
        let members: Vec<ShareInput> =
            queue.children.iter().map(|child| ShareInput::queue(child, cluster)).collect();
        ahead.extend(queue.children.iter().zip(split(queue.policy, share, &members)).rev());
    }
    found
}

/// Every queue's and runnable app's share, with the queues in the order of the view. Under another
/// scheduler there are none. No app is marked as below its minimum share: starvation decides that.
pub fn shares(view: &SchedulerView) -> Shares {
    let Some(specs) = view.queues.iter().map(|queue| queue.spec.fair()).collect::<Option<Vec<_>>>() else {
        return Shares::default();
    };
    let by_demand = view.config.rules == Rules::Classic;
    let whole = |queue: &QueueView| QueueShares {
        path: queue.path.clone(),
        fair_share: view.total,
        steady_share: view.total,
        apps: Vec::new(),
    };
    let mut queues: Vec<QueueShares> = view.queues.iter().map(whole).collect();

    // Parents come before their children, so each queue's own share is final when its turn comes.
    for (position, queue) in view.queues.iter().enumerate() {
        let policy = specs[position].policy;
        let QueueShares { fair_share, steady_share, .. } = queues[position];
        let handed_down = if by_demand { fair_share.min_each(queue.fair.demand) } else { fair_share };
        if queue.is_leaf {
            queues[position].apps = app_shares(view, queue, policy, handed_down);
            continue;
        }
        let all: Vec<ShareInput> =
            queue.children.iter().map(|&child| ShareInput::queue(specs[child], view.total)).collect();
        let busy =
            all.iter().zip(view.children(queue)).map(|(member, child)| match child.app_counts.runnable() {
                0 => member.capped(Resources::NONE),
                _ if by_demand => member.capped(child.fair.demand),
                _ => *member,
            });
        let now = split(policy, handed_down, &busy.collect::<Vec<_>>());
        let steady = split(policy, steady_share, &all);
        for (at, &child) in queue.children.iter().enumerate() {
            (queues[child].fair_share, queues[child].steady_share) = (now[at], steady[at]);
        }
    }
    Shares { queues }
}

fn app_shares(view: &SchedulerView, leaf: &QueueView, policy: FairPolicy, total: Resources) -> Vec<AppShare> {
    let apps: Vec<&AppView> = leaf.apps.iter().filter(|app| app.stage == Stage::Active).collect();
    let amounts = if policy == FairPolicy::Fifo {
        let earliest = apps.iter().min_by_key(|app| (app.started, app.id)).map(|app| app.id);
        // As in Hadoop, a later app keeps the share that it had under another queue or policy.
        apps.iter().map(|app| if Some(app.id) == earliest { total } else { app.fair.fair_share }).collect()
    } else {
        let member = |app: &&AppView| ShareInput {
            weight: app_weight(&view.config, &app.fair.demand, app.started, view.at),
            minimum: Resources::NONE,
            maximum: if view.config.rules == Rules::Classic { app.fair.demand } else { Resources::UNLIMITED },
        };
        split(policy, total, &apps.iter().map(member).collect::<Vec<_>>())
    };
    let share =
        |(app, fair_share): (&&AppView, _)| AppShare { app: app.id, fair_share, below_min_share: false };
    apps.iter().zip(amounts).map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FairAmount;

    const CLUSTER: Resources = Resources::new(102_400, 100);

    /// Queues given as weight, minimum and maximum.
    fn memory_shares(cluster: Resources, queues: &[(f32, i64, i64)]) -> Vec<i64> {
        let queue = |&(weight, minimum, maximum): &(f32, i64, i64)| FairQueueSpec {
            weight,
            min_resources: Resources::new(minimum, 0),
            max_resources: FairAmount::Fixed(Resources::new(maximum, i64::MAX)),
            ..FairQueueSpec::new("root.q")
        };
        let root = FairQueueSpec::root().with_children(queues.iter().map(queue));
        steady_shares(&root, cluster).iter().skip(1).map(|(_, share)| share.mb()).collect()
    }

    const ANY: i64 = i64::MAX;

    #[test]
    fn a_minimum_is_a_floor_under_the_weighted_share() {
        assert_eq!(memory_shares(CLUSTER, &[(1.0, 40_960, ANY), (1.0, 0, ANY)]), [51_200, 51_200]);
        assert_eq!(memory_shares(CLUSTER, &[(1.0, 61_440, ANY), (1.0, 0, ANY)]), [61_440, 40_960]);
    }

    #[test]
    fn three_equal_queues_each_get_a_third_rounded_up() {
        assert_eq!(memory_shares(CLUSTER, &[(1.0, 0, ANY); 3]), [34_134; 3]);
    }

    #[test]
    fn what_a_maximum_withholds_goes_to_the_others_by_weight() {
        let queues = [(1.0, 0, 10_240), (1.0, 0, ANY), (2.0, 0, ANY)];
        assert_eq!(memory_shares(CLUSTER, &queues), [10_240, 30_720, 61_440]);
    }

    #[test]
    fn an_unlimited_queue_after_a_limited_one_does_not_overflow() {
        let cluster = Resources::new(40_960, 40);
        assert_eq!(memory_shares(cluster, &[(1.0, 0, 8192), (1.0, 0, ANY)]), [8192, 32_768]);
    }

    #[test]
    fn a_queue_without_weight_gets_its_minimum_alone() {
        assert_eq!(memory_shares(CLUSTER, &[(0.0, 2400, ANY), (1.0, 0, ANY)]), [2400, 100_000]);
    }

    #[test]
    fn drf_shares_out_every_resource_and_fair_only_memory() {
        let members =
            [ShareInput { weight: 1.0, minimum: Resources::NONE, maximum: Resources::UNLIMITED }; 2];
        let total = CLUSTER.with(2, 8);
        assert_eq!(split(FairPolicy::Drf, total, &members)[0], Resources::new(51_200, 50).with(2, 4));
        assert_eq!(split(FairPolicy::Fair, total, &members)[0], Resources::new(51_200, 0));
    }
}
