//! Users' requests take only so much of the server's memory, for each user and in all.

use heddle_actors::cluster::*;
use heddle_policy::AppId;
use heddle_policy::acl::Acl;
use heddle_policy::acl::Identity;
use heddle_policy::config::SchedulerConfig;
use heddle_policy::request::{Ask, SchedulerRequest};
use heddle_testing::scene::{Scene, ann, asking, gib, kind};

const MIB: usize = 1 << 20;
const LIMITS: ByteLimits = ByteLimits { per_user: 4 * MIB, total: 9 * MIB };

async fn submit(scene: &Scene, user: &str, bytes: usize) -> CallResult<AppId> {
    let mut submission =
        Submission::new(scene.0.new_app_id(), Identity::new(user, &[]), "default", Some(gib(1)));
    submission.launch.command = "x".repeat(bytes);
    Ok(scene.0.submit(submission).await?.id)
}

#[actix::test]
async fn large_submissions_stop_at_the_users_limit_and_the_total_and_leave_room_for_ordinary_ones() {
    let scene = Scene::with(
        SchedulerConfig::fifo(),
        LifecycleSettings { submission_bytes: LIMITS, ..Default::default() },
    )
    .await;
    let first = submit(&scene, "ann", 3 * MIB).await.unwrap();
    let refusal = submit(&scene, "ann", MIB).await.unwrap_err();
    assert!(refusal.message.contains("heddle.submissions.max-mb-per-user"), "{refusal}");

    submit(&scene, "bob", 2 * MIB).await.unwrap();
    let refusal = submit(&scene, "cat", 2 * MIB).await.unwrap_err();
    assert!(refusal.message.contains("(heddle.submissions.max-mb)"), "{refusal}");
    for _ in 0..30 {
        submit(&scene, "cat", 100_000).await.unwrap();
    }
    assert_eq!(scene.0.apps().len(), 32);

    scene.0.kill(first, &ann(), None).await.unwrap();
    submit(&scene, "ann", MIB).await.unwrap();
}

#[actix::test]
async fn what_an_ended_application_keeps_is_small() {
    let scene = Scene::new().await;
    let view_acl = Acl::parse(&"x".repeat(70_000));
    let submission = Submission { view_acl, ..Submission::new(scene.0.new_app_id(), ann(), "default", None) };
    assert_eq!(scene.0.submit(submission).await.unwrap_err().message, "The view ACL is over 65536 bytes.");
}

#[actix::test]
async fn one_users_applications_share_a_limit_on_asks_and_may_always_ask_for_a_little() {
    let scene =
        Scene::with(SchedulerConfig::fifo(), LifecycleSettings { ask_bytes: LIMITS, ..Default::default() })
            .await;
    let on_hosts = |count, length| {
        let on_host =
            |number| Ask { location: format!("{number:0length$}").into(), ..Ask::anywhere(1, gib(1), 1) };
        SchedulerRequest {
            asks: (0..count).map(on_host).chain(asking(1).asks).collect(),
            ..SchedulerRequest::default()
        }
    };
    let (mut first, mut second) = (scene.unmanaged().await, scene.unmanaged().await);
    assert_eq!(kind(first.allocate(on_hosts(1, 2000)).await), ErrorKind::InvalidAsk);
    first.allocate(on_hosts(15_000, 100)).await.unwrap();
    let refusal = second.allocate(on_hosts(15_000, 100)).await.unwrap_err();
    assert!(refusal.message.contains("heddle.asks.max-mb-per-user"), "{refusal}");
    second.allocate(on_hosts(10, 100)).await.unwrap();

    first.allocate(asking(0)).await.unwrap();
    second.allocate(on_hosts(15_000, 100)).await.unwrap();
}
