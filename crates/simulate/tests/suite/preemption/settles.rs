//! Whatever the queues and the sizes, steady demand brings the kills to an end.

use std::cell::Cell;

use heddle_policy::preemption::record::Record;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;

use super::scene::{GIB, Scene};

/// Longer than any wait, timeout and pause of these configurations together.
const QUIET_SECONDS: u32 = 15;
const MOST_SPELLS: usize = 40;

#[derive(Clone, Debug)]
struct Queue {
    weight: u32,
    /// In tenths of the cluster.
    maximum: u32,
    minimum_gib: i64,
    policy: usize,
    is_protected: bool,
}

#[derive(Clone, Debug)]
struct App {
    queue: usize,
    user: u32,
    priority: i32,
    count: usize,
    gib: i64,
    is_managed: bool,
    avoids_first_node: bool,
}

#[derive(Clone, Debug)]
struct Case {
    nodes: Vec<i64>,
    /// The first two are under one parent.
    queues: Vec<Queue>,
    apps: Vec<App>,
    switches: [bool; 8],
}

fn cases() -> impl Strategy<Value = Case> {
    let queue =
        (1..6_u32, prop_oneof![Just(10_u32), 4..7_u32], 0..12_i64, 0..3_usize, prop::bool::weighted(0.1))
            .prop_map(|(weight, maximum, minimum_gib, policy, is_protected)| Queue {
                weight,
                maximum,
                minimum_gib,
                policy,
                is_protected,
            });
    let app = (
        prop_oneof![Just(0), 0..4_usize],
        0..3_u32,
        0..3,
        1..30_usize,
        1..6_i64,
        any::<bool>(),
        prop::bool::weighted(0.2),
    )
        .prop_map(|(queue, user, priority, count, gib, is_managed, avoids_first_node)| App {
            queue,
            user,
            priority,
            count,
            gib,
            is_managed,
            avoids_first_node,
        });
    (vec(5..14_i64, 2..5), vec(queue, 4), vec(app, 2..7), any::<[bool; 8]>())
        .prop_map(|(nodes, queues, apps, switches)| Case { nodes, queues, apps, switches })
}

fn path(queue: usize) -> String {
    format!("root.{}q{queue}", if queue < 2 { "team." } else { "" })
}

fn capacity(case: &Case) -> Scene {
    let [gentle, within, by_priority, balance, reserved, dominant, lazy, tolerant] = case.switches;
    let calculator = if dominant { "Dominant" } else { "Default" };
    let mut queues = format!(
        "root.queues=team,q2,q3 root.team.queues=q0,q1 root.team.capacity=4w maximum-am-resource-percent=0.8 \
         resource-calculator=org.apache.hadoop.yarn.util.resource.{calculator}ResourceCalculator \
         lazy-preemption-enabled={lazy}"
    );
    for (at, Queue { weight, maximum, policy, is_protected, .. }) in case.queues.iter().enumerate() {
        let (key, ordering, percent) = (path(at), ["fifo", "fair", "fair"][*policy], [50, 100, 25][*policy]);
        let factor = if weight % 3 == 0 { 1 } else { 10 };
        queues += &format!(
            " {key}.capacity={weight}w {key}.maximum-capacity={maximum}0 {key}.user-limit-factor={factor} \
             {key}.ordering-policy={ordering} {key}.minimum-user-limit-percent={percent} {key}.disable_preemption={is_protected}"
        );
    }
    let (factor, budget) = if gentle { (0.3, 0.3) } else { (1.0, 1.0) };
    let order = if by_priority { "priority_first" } else { "userlimit_first" };
    let tolerance = if tolerant { 0.1 } else { 0.0 };
    let site = format!(
        "yarn.cluster.max-application-priority=5 P.monitoring_interval=1000 P.max_wait_before_kill=2000 \
         P.natural_termination_factor={factor} P.total_preemption_per_round={budget} P.max_ignored_over_capacity={tolerance} \
         P.select_based_on_reserved_containers={reserved} I.enabled={within} I.preemption-order-policy={order} \
         P.preemption-to-balance-queue-after-satisfied.enabled={balance} \
         P.preemption-to-balance-queue-after-satisfied.max-wait-before-kill=3000"
    );
    Scene::capacity(&queues, &site)
}

fn fair(case: &Case) -> Scene {
    let [classic, whole_share, minimums, by_size, ..] = case.switches;
    let mut allocations = format!(
        "root:defaultQueueSchedulingPolicy=drf root:defaultFairSharePreemptionTimeout=2 root.team:weight=1 \
         root:defaultMinSharePreemptionTimeout=1 root:defaultFairSharePreemptionThreshold={}",
        if whole_share { 1.0 } else { 0.5 }
    );
    for (at, Queue { weight, maximum, minimum_gib, policy, is_protected }) in case.queues.iter().enumerate() {
        let (path, policy) = (path(at), ["fair", "drf", "fifo"][*policy]);
        let (minimum, is_open) = (minimum_gib * GIB * i64::from(minimums), !is_protected);
        allocations += &format!(
            " {path}:weight={weight} {path}:maxResources={maximum}0% {path}:minResources={minimum}mb,0vcores \
             {path}:schedulingPolicy={policy} {path}:allowPreemptionFrom={is_open}"
        );
    }
    let site = format!(
        "heddle.scheduler.rules={} F.allocation.file=fair-scheduler.xml F.sizebasedweight={by_size} F.waitTimeBeforeKill=2000 \
         F.waitTimeBeforeNextStarvationCheck=1000 F.preemption.cluster-utilization-threshold=0.3",
        if classic { "classic" } else { "hadoop3" }
    );
    Scene::fair(&allocations, &site)
}

/// The apps arrive one after another, so that the early ones borrow, and ask again for all that they lose.
/// Returns the number of kills.
fn settle(mut scene: Scene, case: &Case) -> Result<usize, TestCaseError> {
    for &gib in &case.nodes {
        scene.nodes(1, gib);
    }
    let names: Vec<String> = (0..case.apps.len()).map(|at| format!("app{at}")).collect();
    let mut demand = Vec::new();
    for (name, app) in names.iter().zip(&case.apps) {
        scene.step(json!({
            "do": "submit", "app": name, "user": format!("user{}", app.user), "queue": path(app.queue),
            "priority": app.priority, "unmanaged": !app.is_managed, "am_mb": app.is_managed.then_some(GIB),
        }));
        if app.avoids_first_node && !app.is_managed {
            scene.step(json!({"do": "ask", "app": name, "blacklist_add": ["n0"]}));
        }
        demand.push((name.as_str(), app.count, app.gib));
        scene.run_with_demand(3, &demand).beat(6);
    }
    for _ in 0..MOST_SPELLS {
        let before = scene.kills();
        if scene.run_with_demand(QUIET_SECONDS, &demand).kills() == before
            && scene.record().warnings.is_empty()
        {
            prop_assert!(scene.record().kills.iter().all(|kill| kill.victim.beneficiary.is_some()));
            return Ok(before);
        }
    }
    let Record { kills, warnings, .. } = scene.record();
    let latest = kills
        .iter()
        .rev()
        .take(6)
        .map(|kill| &kill.victim)
        .chain(warnings.iter().map(|warning| &warning.victim));
    let latest: Vec<_> =
        latest.map(|victim| format!("{}: {}", victim.container.id, victim.diagnostics())).collect();
    Err(TestCaseError::fail(format!("still going after {} kills: {latest:#?}", kills.len())))
}

/// `PROPTEST_CASES` runs more.
fn always_settles(set_up: fn(&Case) -> Scene) {
    let mut config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 32;
    }
    let (all, with_kills) = (config.cases, Cell::new(0));
    let play = |case| {
        settle(set_up(&case), &case).map(|kills| with_kills.set(with_kills.get() + u32::from(kills > 0)))
    };
    TestRunner::new(config).run(&cases(), play).unwrap();
    assert!(with_kills.get() > all / 4, "only {} of {all} cases killed anything", with_kills.get());
}

#[test]
fn capacity_preemption_settles() {
    always_settles(capacity);
}

#[test]
fn fair_preemption_settles() {
    always_settles(fair);
}
