//! A story told step by step through the real actors, with an audit after each step.

use std::sync::Arc;

use heddle_actors::cluster::Cluster;
use heddle_policy::reason::Wait;
use heddle_policy::view::SchedulerView;
use heddle_simulate::{Observation, ObservedApp, Options, Player};
use heddle_testing::Conf;
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Run {
    pub player: Player,
    folder: TempDir,
    nodes: usize,
}

impl Run {
    pub fn new(conf: &Conf) -> Self {
        Self::with(conf, Options { shortcuts: true, audit: true })
    }

    /// For a story too large to add up at every step.
    pub fn unaudited(conf: &Conf) -> Self {
        Self::with(conf, Options { shortcuts: true, audit: false })
    }

    pub fn with(conf: &Conf, options: Options) -> Self {
        let folder = TempDir::new().unwrap();
        conf.write(&folder.path().join("conf"));
        let player = Player::in_folder(folder.path(), options).unwrap_or_else(|error| panic!("{error}"));
        Self { player, folder, nodes: 0 }
    }

    /// Returns why the step was refused, if it was.
    pub fn attempt(&mut self, step: Value) -> Option<String> {
        let parsed = serde_json::from_value(step.clone()).unwrap();
        let refusal = self.player.play(&parsed).unwrap_or_else(|error| panic!("{step}: {error}"));
        refusal.map(|refusal| refusal.message)
    }

    #[track_caller]
    pub fn step(&mut self, step: Value) -> &mut Self {
        assert_eq!(self.attempt(step), None);
        self
    }

    /// Returns why the refresh was refused, if it was.
    pub fn try_refresh(&mut self, conf: &Conf) -> Option<String> {
        conf.write(&self.folder.path().join("conf2"));
        self.attempt(json!({"do": "refresh", "conf": "conf2"}))
    }

    #[track_caller]
    pub fn refresh(&mut self, conf: &Conf) -> &mut Self {
        assert_eq!(self.try_refresh(conf), None);
        self
    }

    /// They are called `n0`, `n1` and so on.
    pub fn nodes(&mut self, count: usize, mb: i64, vcores: i64) -> &mut Self {
        for _ in 0..count {
            self.nodes += 1;
            self.step(
                json!({"do": "add_node", "node": format!("n{}", self.nodes - 1), "mb": mb, "vcores": vcores}),
            );
        }
        self
    }

    #[track_caller]
    pub fn submit(&mut self, app: &str, user: &str, queue: &str, am_mb: i64) -> &mut Self {
        self.step(
            json!({"do": "submit", "app": app, "user": user, "queue": queue, "am_mb": am_mb, "am_vcores": 1}),
        )
    }

    #[track_caller]
    pub fn unmanaged(&mut self, app: &str, user: &str, queue: &str) -> &mut Self {
        self.step(json!({"do": "submit", "app": app, "user": user, "queue": queue, "unmanaged": true}))
    }

    #[track_caller]
    pub fn ask(&mut self, app: &str, count: u32, mb: i64, vcores: i64) -> &mut Self {
        self.request(app, json!([{"priority": 1, "mb": mb, "vcores": vcores, "count": count}]))
    }

    #[track_caller]
    pub fn request(&mut self, app: &str, requests: Value) -> &mut Self {
        self.step(json!({"do": "ask", "app": app, "requests": requests}))
    }

    pub fn beat(&mut self, rounds: u32) -> &mut Self {
        self.step(json!({"do": "heartbeat", "rounds": rounds}))
    }

    pub fn tick(&mut self, seconds: u32) -> &mut Self {
        self.step(json!({"do": "tick", "seconds": seconds}))
    }

    #[track_caller]
    pub fn finish(&mut self, app: &str) -> &mut Self {
        self.step(json!({"do": "finish", "app": app}))
    }

    pub fn seen(&self) -> Observation {
        self.player.observe().unwrap()
    }

    pub fn app(&self, name: &str) -> ObservedApp {
        self.seen().apps.remove(name).unwrap()
    }

    pub fn containers<const N: usize>(&self, apps: [&str; N]) -> [usize; N] {
        let seen = self.seen();
        apps.map(|name| seen.apps[name].containers)
    }

    pub fn view(&self) -> Arc<SchedulerView> {
        self.player.run(Cluster::fresh_view).unwrap()
    }

    pub fn waits(&self, app: &str) -> Vec<Wait> {
        let view = self.view();
        view.app(self.player.app_id(app).unwrap()).map(|(_, app)| app.waits.clone()).unwrap_or_default()
    }

    /// Why the app, or its first unmet ask, is waiting.
    #[track_caller]
    pub fn wait(&self, app: &str) -> Wait {
        self.waits(app).into_iter().next().expect("the app waits for nothing")
    }
}
