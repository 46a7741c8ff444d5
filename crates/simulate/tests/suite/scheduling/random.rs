//! Seeded random queue trees, and random events to play against them.

use heddle_testing::Conf;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

const USERS: [&str; 3] = ["ann", "bob", "cat"];
const RACKS: [&str; 2] = ["/r0", "/r1"];
const NODES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheduler {
    Fifo,
    Capacity,
    Fair,
}

pub struct Dice {
    rng: StdRng,
    pub scheduler: Scheduler,
    has_labels: bool,
    /// Every queue below root, parents first, and whether it is a leaf.
    queues: Vec<(String, bool)>,
    apps: usize,
}

impl Dice {
    pub fn new(scheduler: Scheduler, seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let has_labels = scheduler == Scheduler::Capacity && rng.random_ratio(1, 3);
        let mut queues = Vec::new();
        for top in &["a", "b", "c"][..rng.random_range(1..=3)] {
            let children = &["x", "y"][..rng.random_range(0..=2)];
            queues.push((format!("root.{top}"), children.is_empty()));
            queues.extend(children.iter().map(|child| (format!("root.{top}.{child}"), true)));
        }
        Self { rng, scheduler, has_labels, queues, apps: 0 }
    }

    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).unwrap().clone()
    }

    /// One time in three, sets a key to one of its values.
    fn maybe(&mut self, conf: Conf, key: &str, values: &str) -> Conf {
        let value = self.one_of(&values.split(' ').collect::<Vec<_>>());
        if self.rng.random_ratio(1, 3) { conf.set(key, value) } else { conf }
    }

    /// Each call gives the same tree other settings.
    pub fn conf(&mut self) -> Conf {
        let conf = match self.scheduler {
            Scheduler::Fifo => Conf::fifo(),
            Scheduler::Capacity => self.capacity(),
            Scheduler::Fair => self.fair(),
        };
        let conf = self.maybe(conf, "heddle.scheduler.max-reserved-nodes-per-app", "1 2");
        conf.with("yarn.cluster.max-application-priority=2")
    }

    fn capacity(&mut self) -> Conf {
        let mut conf = Conf::capacity("maximum-am-resource-percent=0.4")
            .set("yarn.node-labels.enabled", self.has_labels);
        for (key, values) in [
            ("resource-calculator", "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"),
            ("per-node-heartbeat.maximum-offswitch-assignments", "3 50"),
            ("node-locality-delay", "-1 0 2"),
            ("rack-locality-additional-delay", "0 3"),
            ("reservations-continue-look-all-nodes", "false"),
            ("user.max-parallel-apps", "1 2"),
            ("root.ordering-policy", "priority-utilization"),
        ] {
            conf = self.maybe(conf, key, values);
        }
        let parents = self.queues.iter().filter(|(_, is_leaf)| !is_leaf).map(|(path, _)| path.clone());
        for parent in parents.chain(["root".to_owned()]).collect::<Vec<_>>() {
            conf = self.capacity_family(conf, &parent);
        }
        if self.has_labels { conf.with("root.accessible-node-labels.x.capacity=100") } else { conf }
    }

    fn capacity_family(&mut self, mut conf: Conf, parent: &str) -> Conf {
        let names = self.queues.iter().filter_map(|(path, _)| path.strip_prefix(parent)?.strip_prefix('.'));
        let names: Vec<String> = names.filter(|name| !name.contains('.')).map(str::to_owned).collect();
        let mut left = 100;
        for (nth, name) in names.iter().enumerate() {
            let key = |setting: &str| format!("{parent}.{name}.{setting}");
            let percent = if nth + 1 == names.len() { left } else { self.one_of(&[10, 25, 40]) };
            left -= percent;
            conf = conf.set(&key("capacity"), percent);
            if self.has_labels {
                conf = conf.set(&key("accessible-node-labels.x.capacity"), percent);
            }
            conf = self.maybe(conf, &key("maximum-capacity"), &format!("{percent} {}", percent.max(60)));
            conf = self.maybe(conf, &key("max-parallel-apps"), "2 3");
            conf = self.maybe(conf, &key("priority"), "1");
            if self.queues.contains(&(format!("{parent}.{name}"), true)) {
                conf = self.maybe(conf, &key("ordering-policy"), "fair fair drf");
                conf = self.maybe(conf, &key("user-limit-factor"), "-1 2 10");
                conf = self.maybe(conf, &key("minimum-user-limit-percent"), "25 50");
            }
        }
        conf.set(&format!("{parent}.queues"), names.join(","))
    }

    fn fair(&mut self) -> Conf {
        let mut conf =
            Conf::fair().element("root", "defaultQueueSchedulingPolicy", self.one_of(&["fair", "drf"]));
        for (key, values) in [
            ("assignmultiple", "true"),
            ("dynamic.max.assign", "false"),
            ("sizebasedweight", "true"),
            ("reservable-nodes", "0.5 1"),
        ] {
            conf = self.maybe(conf, &format!("yarn.scheduler.fair.{key}"), values);
        }
        if self.rng.random_ratio(1, 3) {
            conf = conf.with("yarn.scheduler.fair.locality.threshold.node=0.5 yarn.scheduler.fair.locality.threshold.rack=1");
        }
        if self.rng.random_ratio(1, 4) {
            conf = conf.element("root", "userMaxAppsDefault", 2);
        }
        for (path, is_leaf) in self.queues.clone() {
            conf = conf.element(&path, "weight", self.one_of(&[0.5, 1.0, 3.0]));
            let of_leaves = [("maxAMShare", "0.2"), ("schedulingPolicy", "fifo")];
            let of_all = [
                ("minResources", "4096 mb, 2 vcores"),
                ("maxResources", "9216 mb, 6 vcores"),
                ("maxRunningApps", "2"),
            ];
            for (name, text) in of_all.into_iter().chain(of_leaves.into_iter().filter(|_| is_leaf)) {
                if self.rng.random_ratio(1, 4) {
                    conf = conf.element(&path, name, text);
                }
            }
        }
        conf
    }

    /// Labels, nodes and a few apps, so that the events that follow have something to act on.
    pub fn opening(&mut self) -> Vec<Value> {
        let label = json!({"do": "add_label", "label": "x", "exclusive": self.rng.random_bool(0.5)});
        let mut steps = Vec::from_iter(self.has_labels.then_some(label));
        steps.extend((0..NODES - 1).map(|number| self.add_node(number)).collect::<Vec<_>>());
        steps.extend([
            self.submit(),
            self.submit(),
            json!({"do": "tick", "seconds": 1}),
            json!({"do": "heartbeat"}),
        ]);
        steps
    }

    fn add_node(&mut self, number: usize) -> Value {
        let (mb, vcores) = self.one_of(&[(4096, 4), (6144, 3), (8192, 8)]);
        let label = (self.has_labels && number % 3 == 2).then_some("x");
        json!({"do": "add_node", "node": format!("n{number}"), "rack": RACKS[number % 2], "mb": mb, "vcores": vcores, "label": label})
    }

    fn leaf(&mut self) -> String {
        let leaves: Vec<_> = self.queues.iter().filter(|(_, is_leaf)| *is_leaf).cloned().collect();
        self.one_of(&leaves).0
    }

    fn submit(&mut self) -> Value {
        self.apps += 1;
        let (app, user, queue) = (format!("app{}", self.apps), self.one_of(&USERS), self.leaf());
        let (am_mb, keep) =
            (self.one_of(&[None, Some(1024), Some(1024), Some(2048)]), self.rng.random_ratio(1, 4));
        json!({"do": "submit", "app": app, "user": user, "queue": queue, "unmanaged": am_mb.is_none(), "am_mb": am_mb,
               "am_vcores": am_mb.map(|_| 1), "priority": self.rng.random_range(0..2), "keep_containers": keep})
    }

    fn ask(&mut self, app: &str, node: usize) -> Value {
        let (priority, count) = (self.rng.random_range(1..4), self.one_of(&[0, 1, 3, 8, 20]));
        let (mb, vcores) = self.one_of(&[(1024, 1), (1024, 1), (1024, 2), (2048, 1), (3072, 3), (4096, 1)]);
        let at = |location: &str, relax: bool, label: Option<&str>| json!({"priority": priority, "location": location, "mb": mb, "vcores": vcores, "count": count, "relax": relax, "label": label});
        let label = (self.has_labels && self.rng.random_ratio(1, 4)).then_some("x");
        let requests = if self.rng.random_ratio(1, 4) {
            let [relax_rack, relax_any] = [(); 2].map(|()| self.rng.random_ratio(4, 5));
            vec![
                at(&format!("n{node}"), true, None),
                at(RACKS[node % 2], relax_rack, None),
                at("*", relax_any, None),
            ]
        } else {
            vec![at("*", true, label)]
        };
        json!({"do": "ask", "app": app, "requests": requests})
    }

    /// Many are refused, such as an ask from an app that is not running. That is played too.
    pub fn event(&mut self) -> Value {
        let app = format!("app{}", self.rng.random_range(self.apps.saturating_sub(4).max(1)..=self.apps));
        let number = self.rng.random_range(0..NODES);
        let node = format!("n{number}");
        match self.rng.random_range(0..100) {
            0..24 => json!({"do": "heartbeat", "rounds": self.rng.random_range(1..3)}),
            24..30 => json!({"do": "heartbeat", "nodes": [node]}),
            30..52 => self.ask(&app, number),
            52..62 => self.submit(),
            62..72 => json!({"do": "tick", "seconds": 1}),
            72..80 => {
                json!({"do": self.one_of(&["complete", "release"]), "app": app, "count": self.rng.random_range(1..4)})
            }
            80..84 => json!({"do": self.one_of(&["finish", "kill", "fail_am"]), "app": app}),
            84..87 => json!({"do": "move", "app": app, "queue": self.leaf()}),
            87..89 => {
                json!({"do": "ask", "app": app, self.one_of(&["blacklist_add", "blacklist_remove"]): [node]})
            }
            89..91 => {
                json!({"do": "resize_container", "app": app, "mb": self.one_of(&[1024, 3072]), "vcores": 1})
            }
            91 => json!({"do": "set_priority", "app": app, "priority": 2}),
            92 => json!({"do": "remove_node", "node": node}),
            93 => json!({"do": "decommission", "node": node, "graceful": true}),
            94 => json!({"do": "node_health", "node": node, "healthy": self.rng.random_bool(0.5)}),
            95 => json!({"do": "label_node", "node": node, "label": self.one_of(&["", "x"])}),
            96 => json!({"do": "resize_node", "node": node, "mb": self.one_of(&[3072, 12_288]), "vcores": 6}),
            _ => self.add_node(number),
        }
    }
}
