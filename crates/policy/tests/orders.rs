//! Each order of service is total, and is the order that its pairwise rule describes.

use std::cmp::Ordering;
use std::sync::Arc;

use heddle_policy::config::{Entitlement, FairPolicy, QueueOrdering, Rules, SchedulerConfig};
use heddle_policy::context::ClusterContext;
use heddle_policy::ordering::capacity::{SiblingQueue, of_queue};
use heddle_policy::ordering::fair::{Schedulable, rank};
use heddle_policy::{Calculator, Resources};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const CLUSTER: Resources = Resources::new(16_384, 16);

/// Few distinct values, so that ties are common.
#[derive(Clone, Copy, Debug)]
struct Member {
    used: Resources,
    demand: Resources,
    minimum: Resources,
    weight: f32,
    start: u64,
    priority: i32,
}

fn members() -> impl Strategy<Value = [Member; 3]> {
    let amount = || (0..4_i64, 0..4_i64).prop_map(|(mb, vcores)| Resources::new(mb * 2048, vcores * 2));
    let member = (amount(), amount(), amount(), select(&[0.0, 0.5, 1.0, 2.0][..]), 0..2_u64, 0..2);
    prop::array::uniform3(member.prop_map(|(used, demand, minimum, weight, start, priority)| Member {
        used,
        demand,
        minimum,
        weight,
        start,
        priority,
    }))
}

fn cluster(rules: Rules) -> ClusterContext {
    let config = Arc::new(SchedulerConfig { rules, ..SchedulerConfig::fair([]) });
    let partitions = Vec::new();
    ClusterContext {
        is_recovering: false,
        config,
        epoch: 0,
        shortcuts: true,
        started: 0,
        total: CLUSTER,
        nodes: 1,
        places_on_ask: false,
        largest_node: None,
        partitions,
    }
}

/// `order` compares members by their positions. Each pair must also stand as `rule` says, where it says.
fn assert_total(order: impl Fn(usize, usize) -> Ordering, rule: impl Fn(usize, usize) -> Ordering) {
    for [a, b, c] in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        assert_eq!(order(a, b), rule(a, b).then(a.cmp(&b)), "members {a} and {b}");
        assert!(order(a, a).is_eq() && order(a, b) == order(b, a).reverse());
        assert!(!(order(a, b).is_lt() && order(b, c).is_lt()) || order(a, c).is_lt());
    }
}

fn fair_order(members: [Member; 3], policy: FairPolicy, rules: Rules) -> impl Fn(usize, usize) -> Ordering {
    let of = move |at: usize| {
        let Member { used, demand, minimum, weight, start, .. } = &members[at];
        rank(
            &Schedulable { used, demand, minimum, weight: *weight, start: *start, tie: at as u64 },
            policy,
            &cluster(rules),
        )
    };
    move |a, b| of(a).cmp(&of(b))
}

fn by<T: PartialOrd>(a: &Member, b: &Member, figure: impl Fn(&Member) -> T) -> Ordering {
    figure(a).partial_cmp(&figure(b)).unwrap()
}

fn by_memory(a: &Member, b: &Member, rules: Rules) -> Ordering {
    let owed = |member: &Member| member.minimum.mb().min(member.demand.mb());
    let is_needy = |member: &Member| member.used.mb() < owed(member);
    let idle =
        if rules == Rules::Classic { Ordering::Equal } else { by(a, b, |member| member.demand.mb() == 0) };
    let both_needy = is_needy(a) && is_needy(b);
    let need =
        if both_needy { (a.used.mb() * owed(b)).cmp(&(b.used.mb() * owed(a))) } else { Ordering::Equal };
    let weight = match (a.weight > 0.0, b.weight > 0.0) {
        _ if both_needy && rules == Rules::Classic => Ordering::Equal,
        (true, true) => by(a, b, |member| member.used.mb() as f32 / member.weight),
        (false, false) => a.used.mb().cmp(&b.used.mb()),
        (has_weight, _) => (!has_weight).cmp(&has_weight),
    };
    idle.then(is_needy(b).cmp(&is_needy(a))).then(need).then(weight)
}

fn by_dominant_share(a: &Member, b: &Member) -> Ordering {
    let share = |member: &Member, kind| member.used[kind] as f64 / CLUSTER[kind] as f64;
    let kinds = |member: &Member| if share(member, 1) > share(member, 0) { [1, 0] } else { [0, 1] };
    let is_needy = |member: &Member| member.used[kinds(member)[0]] < member.minimum[kinds(member)[0]];
    let need = |member: &Member, kind| (member.used[kind] as f64 / member.minimum[kind] as f64).max(0.0);
    match (is_needy(a), is_needy(b)) {
        (true, true) => by(a, b, |member| kinds(member).map(|kind| need(member, kind))),
        (false, false) if a.weight == 0.0 || b.weight == 0.0 => by(a, b, |member| member.weight == 0.0),
        (false, false) => {
            by(a, b, |member| kinds(member).map(|kind| share(member, kind) / f64::from(member.weight)))
        }
        (a_is_needy, _) => (!a_is_needy).cmp(&a_is_needy),
    }
}

/// A member's minimum stands for its guarantee.
fn by_utilisation(a: &Member, b: &Member, ordering: QueueOrdering) -> Ordering {
    let used = |member: &Member| {
        member.used.mb() as f32 / if member.minimum.mb() > 0 { member.minimum } else { CLUSTER }.mb() as f32
    };
    let respects_priority =
        ordering == QueueOrdering::PriorityUtilization && (used(a) < 1.0) == (used(b) < 1.0);
    let priority = if respects_priority { b.priority.cmp(&a.priority) } else { Ordering::Equal };
    by(a, b, |member| member.minimum.mb() == 0)
        .then(priority)
        .then(by(a, b, used))
        .then(b.minimum.mb().cmp(&a.minimum.mb()))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn fair_queues_and_apps(all in members(), rules in select(&[Rules::Hadoop3, Rules::Classic][..])) {
        let earlier = |a: usize, b: usize| all[a].start.cmp(&all[b].start);
        assert_total(fair_order(all, FairPolicy::Fair, rules), |a, b| by_memory(&all[a], &all[b], rules).then(earlier(a, b)));
        assert_total(fair_order(all, FairPolicy::Drf, rules), |a, b| by_dominant_share(&all[a], &all[b]).then(earlier(a, b)));
        assert_total(fair_order(all, FairPolicy::Fifo, rules), earlier);
    }

    #[test]
    fn capacity_queues(all in members(), ordering in select(&QueueOrdering::ALL[..])) {
        let of = |at: usize| {
            let Member { used, minimum, priority, .. } = &all[at];
            let abs_capacity = minimum.mb() as f32 / CLUSTER.mb() as f32;
            let entitlement = &Entitlement { guaranteed: *minimum, abs_capacity, ..Entitlement::default() };
            let sibling = SiblingQueue { used, entitlement, written: None, priority: *priority, has_access: true, position: at as u64 };
            of_queue(&sibling, ordering, Resources::new(1024, 1), Calculator::Memory.on(&CLUSTER))
        };
        assert_total(|a, b| of(a).cmp(&of(b)), |a, b| by_utilisation(&all[a], &all[b], ordering));
    }
}
