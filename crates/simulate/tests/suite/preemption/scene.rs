//! A simulated cluster, set up from configuration files and moved a step at a time.

use heddle_policy::preemption::record::{Obstacle, Record, Rule};
use heddle_simulate::ObservedApp;
use heddle_testing::Conf;
use serde_json::{Value, json};

use crate::run::Run;

pub const GIB: i64 = 1024;
pub const NO_GUARD: &str = "heddle.preemption.guard=false";
/// Capacity takes all that is owed in one round.
pub const AT_ONCE: &str = "P.total_preemption_per_round=1 P.natural_termination_factor=1";

/// Spells out `P.` and `I.` for Capacity's preemption, and `F.` for Fair.
fn in_full(settings: &str) -> String {
    let preemption = "yarn.resourcemanager.monitor.capacity.preemption.";
    let settings = settings.replace("I.", "P.intra-queue-preemption.");
    settings.replace("P.", preemption).replace("F.", "yarn.scheduler.fair.")
}

pub struct Scene(Run);

impl Scene {
    /// Capacity with the monitor on.
    pub fn capacity(queues: &str, site: &str) -> Self {
        let conf = Conf::capacity(queues).set("yarn.resourcemanager.scheduler.monitor.enable", true);
        Self(Run::new(&conf.with(&in_full(site))))
    }

    /// Fair with preemption on. `allocations` is a list of `path:element=text`.
    pub fn fair(allocations: &str, site: &str) -> Self {
        let site = format!("F.preemption=true F.assignmultiple=true F.dynamic.max.assign=false {site}");
        let conf =
            allocations.split_whitespace().fold(Conf::fair().with(&in_full(&site)), |conf, element| {
                let (path, (name, text)) = element
                    .split_once(':')
                    .map(|(path, rest)| (path, rest.split_once('=').unwrap()))
                    .unwrap();
                conf.element(path, name, text)
            });
        Self(Run::new(&conf))
    }

    #[track_caller]
    pub fn step(&mut self, step: Value) -> &mut Self {
        self.0.step(step);
        self
    }

    /// They are called `n0`, `n1` and so on.
    pub fn nodes(&mut self, count: usize, gib: i64) -> &mut Self {
        self.0.nodes(count, gib * GIB, 64);
        self
    }

    /// An app with an unmanaged AM, whose user has its name.
    pub fn app(&mut self, app: &str, queue: &str) -> &mut Self {
        self.app_of(app, app, queue, 0)
    }

    pub fn app_of(&mut self, app: &str, user: &str, queue: &str, priority: i32) -> &mut Self {
        self.step(json!({"do": "submit", "app": app, "user": user, "queue": queue, "priority": priority, "unmanaged": true}))
    }

    pub fn ask(&mut self, app: &str, count: usize, gib: i64) -> &mut Self {
        self.ask_for(app, json!([{"priority": 1, "mb": gib * GIB, "vcores": 1, "count": count}]))
    }

    pub fn ask_for(&mut self, app: &str, requests: Value) -> &mut Self {
        self.step(json!({"do": "ask", "app": app, "requests": requests}))
    }

    /// Asks, and lets the nodes heartbeat until the app holds them.
    pub fn fill(&mut self, app: &str, count: usize, gib: i64) -> &mut Self {
        let held = self.seen(app).containers;
        self.ask(app, count, gib).tick(1).beat(count);
        assert_eq!(self.seen(app).containers, held + count, "{app} did not get its containers");
        self
    }

    pub fn tick(&mut self, seconds: u32) -> &mut Self {
        self.step(json!({"do": "tick", "seconds": seconds}))
    }

    pub fn beat(&mut self, rounds: usize) -> &mut Self {
        self.step(json!({"do": "heartbeat", "rounds": rounds}))
    }

    /// Seconds in which every node heartbeats.
    pub fn run(&mut self, seconds: u32) -> &mut Self {
        self.run_with_demand(seconds, &[])
    }

    /// The same, while each running app asks at once for whatever it lacks of a count and size.
    pub fn run_with_demand(&mut self, seconds: u32, demand: &[(&str, usize, i64)]) -> &mut Self {
        for _ in 0..seconds {
            self.tick(1);
            let apps = self.0.seen().apps;
            for &(app, count, gib) in demand {
                let lacking = count.saturating_sub(apps[app].containers);
                if apps[app].state.name() == "RUNNING" && apps[app].pending != lacking as i64 {
                    self.ask(app, lacking, gib);
                }
            }
            self.beat(1);
        }
        self
    }

    pub fn seen(&self, app: &str) -> ObservedApp {
        self.0.app(app)
    }

    pub fn holds(&self, app: &str) -> usize {
        self.seen(app).containers
    }

    /// As its AM hears at its next call.
    pub fn warned(&mut self, app: &str) -> usize {
        self.ask_for(app, json!([])).seen(app).warned
    }

    pub fn record(&self) -> Record {
        self.0.player.cluster().preemptions().read().clone()
    }

    pub fn kills(&self) -> usize {
        self.record().kills.len()
    }

    /// How many of `loser`'s containers the record says were killed for `winner` by this rule.
    pub fn kills_of(&self, loser: &str, winner: &str, rule: Rule) -> usize {
        let parties = (self.0.player.app_id(loser), self.0.player.app_id(winner));
        let victims =
            self.record().kills.into_iter().map(|kill| kill.victim).filter(|victim| victim.rule == rule);
        victims
            .filter(|victim| {
                (Some(victim.container.id.app()), victim.beneficiary.as_ref().map(|party| party.app))
                    == parties
            })
            .count()
    }

    pub fn declined(&self, app: &str) -> Option<Obstacle> {
        self.record().declined.get(&self.0.player.app_id(app).unwrap()).map(|declined| declined.obstacle)
    }
}

/// Capacity queues `a` and `b`, each guaranteed half and free to borrow the rest.
pub const HALVES: &str = "root.queues=a,b root.a.capacity=50 root.b.capacity=50 \
    root.a.user-limit-factor=2 root.b.user-limit-factor=2";

/// Two nodes of 10 GiB, which `hog` in queue `a` fills with containers of 1 GiB. `late` is in `b`.
pub fn hogged(mut scene: Scene) -> Scene {
    scene.nodes(2, 10).app("hog", "a").app("late", "b").fill("hog", 20, 1);
    scene
}

/// Fair queues `a` and `b`, whose apps may take their whole share after five seconds.
pub const EQUALS: &str = "root:defaultFairSharePreemptionTimeout=5 root:defaultFairSharePreemptionThreshold=1 \
    root.a:weight=1 root.b:weight=1";
