//! Stories on a manual clock, through the real actors and SQLite.

use std::sync::Arc;

use heddle_actors::activity::ActivityQueue;
use heddle_actors::clock::Clock;
use heddle_actors::cluster::{AppState, ClusterSetup};
use heddle_api::model::UsageRow;
use heddle_conf::HistorySettings;
use heddle_policy::Millis;
use heddle_policy::config::{CapacityQueueSpec, SchedulerConfig};
use heddle_testing::scene::{Master, Node, Scene, ann};
use heddle_wire::container_use::ContainerUse;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::collector::Collector;
use crate::database::Place;
use crate::measures::{DAY, HOUR, MINUTE};
use crate::writer::Writer;
use crate::{Grouping, HistoryError, Reader, Scope};

const START: Millis = 100 * DAY - 90 * MINUTE;

struct Story {
    scene: Scene,
    node: Node,
    collector: Arc<Mutex<Collector>>,
    writer: Writer,
    place: Place,
    settings: HistorySettings,
    _folder: TempDir,
}

impl Story {
    async fn new(change: impl FnOnce(&mut HistorySettings)) -> Self {
        let queue = |path| CapacityQueueSpec { user_limit_factor: 2.0, ..CapacityQueueSpec::new(path, 50.0) };
        let config = SchedulerConfig::capacity([queue("root.default"), queue("root.other")]);
        let (reports, folder) = (Arc::<ActivityQueue>::default(), tempfile::tempdir().unwrap());
        let mut setup = ClusterSetup {
            clock: Clock::manual(START),
            activity: Some(reports.clone()),
            ..ClusterSetup::simulated(config.into())
        };
        setup.settings = setup.settings.without_expiry();
        let scene = Scene::on(setup).await;
        let mut settings = heddle_conf::load(&Default::default()).unwrap().server.history.unwrap();
        change(&mut settings);
        let (collector, place) = (
            Arc::new(Mutex::new(Collector::new(scene.0.clone(), reports, Vec::new()))),
            Place::Folder(folder.path().into()),
        );
        let writer = Writer::new(scene.0.clone(), collector.clone(), place.clone(), settings.clone());
        Self { node: scene.node("a").await, scene, collector, writer, place, settings, _folder: folder }
    }

    /// An application that holds 1 GiB.
    async fn run(&mut self, name: &str, tags: &[&str]) -> Master {
        let tags = tags.iter().map(|&tag| tag.into()).collect();
        let app =
            self.scene.submit(|app| (app.unmanaged, app.name, app.tags) = (true, name.into(), tags)).await;
        let mut master = self.scene.register(app).await;
        master.run_task(&mut self.node).await;
        self.scene.0.advance(0).await;
        master
    }

    async fn pass(&mut self, time: Millis) {
        self.scene.0.advance(time).await;
        self.writer.write(false).unwrap();
    }

    fn ask<T>(&mut self, question: impl FnOnce(&mut Reader<'_>) -> Result<T, HistoryError>) -> T {
        self.writer.write(false).unwrap();
        let (mut database, cluster) = (self.place.connect().unwrap(), &self.scene.0);
        question(&mut Reader {
            database: &mut *database,
            settings: &self.settings,
            config: cluster.config(),
            now: cluster.wall(),
            unwritten: None,
        })
        .unwrap()
    }

    fn usage(&mut self, since: Millis, until: Millis, by: &[Grouping]) -> Vec<UsageRow> {
        self.ask(|reader| reader.usage(since..until, by, &everyone())).rows
    }
}

fn everyone() -> Scope {
    Box::new(|_, _| true)
}

/// Each row's applications, and GiB-minutes.
fn figures(rows: &[UsageRow]) -> Vec<(i64, i64)> {
    rows.iter().map(|row| (row.apps, row.allocated_mb_seconds / 1024 / 60)).collect()
}

#[actix::test]
async fn a_long_job_counts_in_each_period_and_queue_that_it_ran_in() {
    let mut story = Story::new(|settings| settings.gib_hour_price = Some(0.5)).await;
    let master = story.run("stream", &["blue", "green"]).await;
    story.pass(2 * HOUR).await;
    story.scene.0.move_app(master.attempt.app, &ann(), "other").await.unwrap();
    story.pass(DAY).await;
    master.finish().await.unwrap();
    story.pass(HOUR).await;
    let now = story.scene.0.wall();

    let all = story.usage(0, now, &[]);
    assert_eq!(
        (figures(&all), all[0].cost, all[0].containers, all[0].used_mb_seconds),
        (vec![(1, 1560)], Some(13.0), 1, None)
    );
    assert_eq!(figures(&story.usage(0, now, &[Grouping::Queue])), [(1, 1440), (1, 120)]);
    assert_eq!(figures(&story.usage(0, now, &[Grouping::Day])), [(1, 90), (1, 1440), (1, 30)]);
    for by in [Grouping::User, Grouping::Name] {
        assert_eq!(figures(&story.usage(START + 7 * MINUTE, START + 100 * MINUTE, &[by])), [(1, 93)]);
    }
    let tagged = story.usage(0, now, &[Grouping::Tag]);
    assert_eq!((figures(&tagged), tagged[1].tag.as_deref()), (vec![(1, 1560); 2], Some("green")));
    assert!(story.usage(now - 20 * MINUTE, now, &[]).is_empty());
}

#[actix::test]
async fn runs_of_a_job_add_up_to_its_waste_whatever_its_name_holds() {
    let mut story = Story::new(|_| {}).await;
    for (day, peak_mb) in [("2024-05-01", 300), ("2024-05-02", 500)] {
        let master = story.run(&format!("'); DROP TABLE apps; $1 {day}"), &[]).await;
        story.pass(MINUTE).await;
        let used = ContainerUse {
            mb: 4096,
            vcores: 2,
            millis: 60_000,
            mean_mb: 96.0,
            mean_cores: f32::NAN,
            peak_mb,
            ..Default::default()
        };
        story.collector.lock().take_use(master.attempt.app, &used);
        master.finish().await.unwrap();
    }

    let rows = story.ask(|reader| reader.waste(0..Millis::MAX / 2, 2, &everyone())).rows;
    let [row] = &rows[..] else { panic!("{rows:?}") };
    assert_eq!((&*row.name, row.runs, row.peak_mb, row.mean_mb), ("'); DROP TABLE apps; $#", 2, 500, 96));
    assert_eq!((row.unused_mb_seconds, row.suggested_mb, row.suggested_vcores), (480_000, 1024, 1));
    // A quarter of what the agent spoke of was allocated here.
    assert_eq!(story.usage(0, START + HOUR, &[])[0].used_mb_seconds, Some(11_520 / 4));
}

#[actix::test]
async fn waiting_is_kept_by_reason_and_an_ended_application_is_found_again() {
    let mut story = Story::new(|_| {}).await;
    let (_first, second) = (story.scene.submit(|_| {}).await, story.scene.submit(|_| {}).await);
    story.scene.0.fresh_view().await.unwrap();
    story.pass(0).await;
    story.pass(5000).await;
    let record = story.scene.0.kill(second, &ann(), Some("enough")).await.unwrap();

    let history = story.ask(|reader| reader.app_history(&record));
    assert_eq!(
        Vec::from_iter(history.waits.iter().map(|it| (&*it.reason, it.millis))),
        [("QUEUE_AM_LIMIT", 5000)]
    );
    let found = story.ask(|reader| reader.app(second)).unwrap();
    assert_eq!(
        (found.state, &found.outcome, &found.details),
        (AppState::Killed, &record.outcome, &record.details)
    );
}

#[actix::test]
async fn what_is_too_old_goes_and_under_the_cap_detail_goes_before_totals() {
    for (retention, max_bytes, apps_left) in [(DAY, u64::MAX, 1), (90 * DAY, 0, 0)] {
        let mut story =
            Story::new(|settings| (settings.retention, settings.max_bytes) = (retention, max_bytes)).await;
        let mut apps = Vec::new();
        for pause in [2 * DAY, HOUR] {
            let master = story.run("job", &[]).await;
            story.pass(HOUR).await;
            master.finish().await.unwrap();
            story.pass(pause).await;
            apps.push(master.attempt.app);
        }
        let now = story.scene.0.wall();
        let is_kept = |story: &mut Story| {
            apps.iter().filter(|&&app| story.ask(|reader| reader.app(app)).is_some()).count()
        };
        for _ in 0..400 {
            if is_kept(&mut story) > apps_left || max_bytes > 0 {
                story.writer.trim().unwrap();
            }
        }

        assert_eq!(is_kept(&mut story), apps_left);
        assert_eq!(figures(&story.usage(0, now, &[])), [if max_bytes > 0 { (1, 60) } else { (2, 120) }]);
    }
}

#[actix::test]
async fn nothing_is_lost_or_doubled_while_the_database_fails_and_newer_tables_are_left_alone() {
    let mut story = Story::new(|_| {}).await;
    let master = story.run("job", &[]).await;
    story.pass(MINUTE).await;
    let mut database = story.place.connect().unwrap();
    database.script("ALTER TABLE queue_usage RENAME TO away").unwrap();
    for _ in 0..3 {
        story.scene.0.advance(MINUTE).await;
        story.writer.write(false).unwrap_err();
    }
    database.script("ALTER TABLE away RENAME TO queue_usage").unwrap();
    master.finish().await.unwrap();
    assert_eq!(figures(&story.usage(0, START + HOUR, &[])), [(1, 4)]);

    database.script("INSERT INTO schema_versions VALUES (99)").unwrap();
    let mut next = Writer::new(
        story.scene.0.clone(),
        story.collector.clone(),
        story.place.clone(),
        story.settings.clone(),
    );
    assert!(matches!(next.write(false), Err(HistoryError::Newer { found: 99, .. })));
}

#[actix::test]
async fn records_that_had_to_be_dropped_show_as_a_gap() {
    let mut story = Story::new(|_| {}).await;
    let master = story.run("job", &[]).await;
    story.collector.lock().batch.events.insert(master.attempt.app, vec![0; 65 << 20]);
    story.pass(MINUTE).await;

    let gaps = story.ask(|reader| reader.usage(0..START + HOUR, &[], &everyone())).coverage.gaps;
    assert_eq!((gaps.len(), gaps[0].lost_records), (1, story.collector.lock().lost_records));
    assert!(gaps[0].since == START && gaps[0].lost_records > 0, "{gaps:?}");
}

#[actix::test]
async fn long_names_and_diagnostics_count_against_what_may_wait_in_memory() {
    let mut story = Story::new(|_| {}).await;
    let app = story.run(&"n".repeat(60_000), &[]).await.attempt.app;
    story.scene.0.kill(app, &ann(), Some(&"d".repeat(30_000))).await.unwrap();
    story.scene.0.advance(MINUTE).await;

    let (batch, _) = story.collector.lock().take(false);
    assert!(batch.bytes() > 90_000, "{}", batch.bytes());
}
