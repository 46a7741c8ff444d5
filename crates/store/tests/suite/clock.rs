//! A step of the wall clock shows in records and tokens, and expires nothing.

use heddle_actors::cluster::*;
use heddle_policy::config::SchedulerConfig;
use heddle_testing::scene::{MINUTE, ann};

use super::recovery::Run;

const HOUR: u64 = 60 * MINUTE;

#[actix::test]
async fn tokens_and_records_follow_the_wall_clock() {
    let run = Run::new(SchedulerConfig::fifo()).await;
    let (cluster, mut node) = (&run.scene.0, run.scene.node("n").await);
    cluster.clock().step_wall(HOUR as i64);
    cluster.advance(1000).await;

    let app = run.scene.submit(|_| {}).await;
    run.scene.start(app, &mut node).await;
    let (killed, node) = (cluster.kill(app, &ann(), None).await.unwrap(), cluster.node(&node.id).unwrap());
    let times =
        [killed.details.submitted, killed.launched.unwrap(), killed.finished.unwrap(), node.last_heartbeat];
    assert_eq!(times, [HOUR + 1000; 4]);
    assert_eq!(cluster.launch_deadline(), HOUR + 1000 + 10 * MINUTE);
}

#[actix::test]
async fn a_lifetime_keeps_its_length_across_steps_and_a_restart() {
    let run = Run::new(SchedulerConfig::fifo()).await;
    let app = run.scene.submit(|app| app.lifetime = Some(180)).await;
    for step in [2 * HOUR as i64, -(HOUR as i64)] {
        run.scene.0.clock().step_wall(step);
        run.scene.0.advance(MINUTE).await;
    }
    assert_eq!(run.scene.app(app).expires, Some(HOUR + 3 * MINUTE));

    let run = run.restart(&mut []).await;
    run.scene.0.advance(MINUTE - 1).await;
    assert_eq!(run.scene.app(app).state, AppState::Accepted);
    run.scene.0.advance(1).await;
    assert_eq!(run.scene.app(app).state, AppState::Killed);
}
