//! Containers that start all together, or not at all.

mod gathering;
mod limits;
mod sharing;

use heddle_testing::Conf;
use serde_json::{Value, json};

use crate::run::Run;

const GIB: i64 = 1024;

/// Each scheduler, with nothing to stop one user from filling the queue `default`.
fn schedulers() -> [Conf; 3] {
    let capacity = "maximum-am-resource-percent=1 per-node-heartbeat.maximum-offswitch-assignments=8";
    let fair = "yarn.scheduler.fair.assignmultiple=true yarn.scheduler.fair.dynamic.max.assign=false \
                yarn.scheduler.fair.user-as-default-queue=false";
    [
        Conf::fifo(),
        Conf::one_queue(capacity),
        Conf::fair().with(fair).element("root", "queueMaxAMShareDefault", -1),
    ]
}

/// Two nodes of 4 GiB.
fn eight_slots(conf: &Conf) -> Run {
    let mut run = Run::new(conf);
    run.nodes(2, 4 * GIB, 8);
    run
}

impl Run {
    /// An unmanaged app of its own user in `default`, unless `fields` say otherwise.
    fn join(&mut self, app: &str, fields: Value) -> &mut Self {
        let mut step = json!({"do": "submit", "app": app, "user": app, "queue": "default"});
        step["unmanaged"] = fields.get("am_mb").is_none().into();
        step.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.step(step)
    }

    fn gang(&mut self, app: &str, members: u32, gib: i64) -> &mut Self {
        self.join(app, json!({"tags": ["heddle.gang"]})).ask(app, members, gib * GIB, 1)
    }

    /// An ordinary app that asks for containers of 1 GiB.
    fn small(&mut self, app: &str, count: u32) -> &mut Self {
        self.join(app, json!({})).ask(app, count, GIB, 1).seconds(1)
    }

    fn seconds(&mut self, count: u32) -> &mut Self {
        (0..count).fold(self, |run, _| run.tick(1).beat(1))
    }

    fn complete(&mut self, app: &str, count: usize) -> &mut Self {
        self.step(json!({"do": "complete", "app": app, "count": count}))
    }

    fn reason(&self, app: &str) -> &'static str {
        self.wait(app).blocked.reason.code()
    }
}
