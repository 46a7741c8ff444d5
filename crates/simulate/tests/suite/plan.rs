//! What a plan predicts.

use std::collections::BTreeSet;

use heddle_actors::cluster::Cluster;
use heddle_api::model::plan::{Limit, Plan};
use heddle_conf::Source;
use heddle_testing::Conf;

use crate::run::Run;

fn plan(run: &Run, conf: &Conf, seconds: u32) -> Plan {
    let folder = tempfile::tempdir().unwrap();
    conf.write(folder.path());
    let (config, copy) = (
        heddle_conf::load(&Source::folder(folder.path())).unwrap(),
        run.player.run(Cluster::copy_scheduler).unwrap(),
    );
    std::thread::spawn(move || heddle_simulate::plan(copy, config.scheduler, seconds).unwrap())
        .join()
        .unwrap()
}

/// For Capacity and for Fair: `hog` has the right to nearly everything, and then the queue `starved` has.
fn changes() -> [(Conf, Conf); 2] {
    let capacity = Conf::capacity(
        "root.queues=hog,starved,old root.hog.capacity=90 root.starved.capacity=0 root.old.capacity=10 \
         root.hog.user-limit-factor=2 root.starved.maximum-applications=9 \
         maximum-am-resource-percent=1 heddle.scheduler.drain-removed-queues=true \
         yarn.resourcemanager.scheduler.monitor.enable=true",
    );
    let shared =
        capacity.clone().with("root.queues=hog,starved root.hog.capacity=25 root.starved.capacity=75");
    let fair =
        Conf::fair().with("yarn.scheduler.fair.preemption=true yarn.scheduler.fair.assignmultiple=true");
    let fair = fair.element("root", "defaultFairSharePreemptionTimeout", 5).element(
        "root",
        "queueMaxAMShareDefault",
        -1,
    );
    let fair = fair.element("root", "defaultFairSharePreemptionThreshold", 1);
    let fair = fair.queue("root.hog").queue("root.old").element("root.starved", "maxRunningApps", 0);
    [
        (capacity, shared),
        (
            fair.clone(),
            fair.element("root.starved", "maxRunningApps", 5).element("root.starved", "weight", 3),
        ),
    ]
}

#[test]
fn what_a_plan_predicts_is_what_the_refresh_then_does() {
    for (old, new) in changes() {
        let mut run = Run::new(&old);
        run.nodes(4, 4096, 8).unmanaged("leaver", "cy", "old").ask("leaver", 1, 1024, 1).tick(1).beat(1);
        run.unmanaged("hog", "ann", "hog").ask("hog", 15, 1024, 1).tick(1).beat(8);
        run.unmanaged("waiter", "bob", "starved")
            .ask("waiter", 3, 2048, 1)
            .submit("other", "bob", "starved", 1024);
        let (before, seen) = (run.tick(1).beat(1).view(), run.seen());

        let plan = plan(&run, &new, 120);
        assert_eq!((run.seen(), &plan.errors), (seen, &Vec::new()));
        let after = run.refresh(&new).tick(1).view();
        (0..119).fold(run.beat(1), |run, _| run.tick(1).beat(1));

        let mut guarantees = 0;
        for change in plan.limits.iter().filter(|it| ["guarantee", "steady share"].contains(&&*it.limit)) {
            let real = [&before, &after].map(|view| view.queue(&change.queue).unwrap());
            let real =
                real.map(|it| it.partitions[0].entitlement.guaranteed.mb() + it.fair.steady_share.mb());
            let (Some(Limit::Amount(was)), Some(Limit::Amount(is))) = (&change.before, &change.after) else {
                panic!()
            };
            assert_eq!([was.mb, is.mb], real);
            guarantees += 1;
        }
        assert!(guarantees >= 3, "{plan:?}");
        let draining =
            after.queues.iter().filter(|it| it.state.name() == "DRAINING").map(|it| it.path.to_string());
        assert_eq!(Vec::from_iter(plan.queues.iter().map(|it| it.queue.clone())), Vec::from_iter(draining));

        let started = ["waiter", "other"]
            .map(|app| (run.player.app_id(app).unwrap().to_string(), run.app(app).containers as i64));
        let predicted = plan.would_start.iter().map(|it| (it.app.clone(), it.containers));
        assert_eq!(BTreeSet::from_iter(predicted), BTreeSet::from(started));
        let kills = run.player.cluster().preemptions().read().kills.clone();
        let killed: Vec<_> = kills
            .iter()
            .map(|kill| (kill.victim.container.id.to_string(), (kill.at - before.at) / 1000))
            .collect();
        assert_eq!(
            Vec::from_iter(plan.at_risk.iter().map(|it| (it.container.clone(), it.after_seconds))),
            killed
        );
        assert!(
            plan.preempted == killed.len() && killed.len() >= 5 && plan.preempted_anyway == 0,
            "{plan:?}"
        );
        for holding in &plan.holdings {
            assert_eq!(
                holding.with.mb,
                run.view().queue(&holding.queue).unwrap().usage.sum().allocated.amount.mb()
            );
        }
    }
}
