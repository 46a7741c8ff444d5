//! What becomes of an application's files and logs, while it runs and after its end.

use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use heddle_policy::AppId;
use heddle_policy::lifecycle::exit;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use crate::cache::size_of;
use crate::clock::now;
use crate::container_exit::ContainerExit;
use crate::folders;
use crate::log_aggregation::{Cycle, LogAggregation, Policy};
use crate::node_manager::NodeManager;

const POLL: Duration = Duration::from_millis(50);
/// How long a node that has been told to leave keeps trying to upload.
const LAST_UPLOADS: Duration = Duration::from_secs(600);

pub fn end_app(node: &Rc<NodeManager>, app: AppId) {
    if node.is_running(app) {
        node.change_app(app, |record| {
            record.ended_at = Some(now());
            record.service_data.clear();
            record.tokens.retain(|_| node.log_aggregation.is_some());
        });
        spawn(node, app, Duration::ZERO);
    }
}

pub fn spawn(node: &Rc<NodeManager>, app: AppId, ended_ago: Duration) {
    let span = tracing::debug_span!(parent: None, "app", id = %app);
    actix::spawn(clean_up(node.clone(), app, ended_ago).instrument(span));
}

/// Removes what an ended application has left: its files at once, and its logs in due course.
async fn clean_up(node: Rc<NodeManager>, app: AppId, ended_ago: Duration) {
    let (settings, layout, began) = (&node.context.settings, &node.context.layout, Instant::now());
    let after = |wait: Duration| sleep(wait.saturating_sub(ended_ago + began.elapsed()));
    tracing::debug!("cleaning up after the application");
    let why = ContainerExit::new(exit::KILLED_AFTER_APP, "Container killed on application-finish event.");
    node.stop_all(|id| id.app() == app, why).await;
    node.services.iter().for_each(|service| service.stop_app(app));
    node.trim_cache();
    let files = async {
        after(settings.debug_delay).await;
        node.remove_files(app).await;
    };
    let (_, is_done_with_logs) = tokio::join!(files, settle_logs(&node, app));
    if is_done_with_logs {
        folders::remove(layout.app_log_dirs(app)).await;
    }
    after(settings.logs.retention).await;
    if node.log_aggregation.is_none() {
        folders::remove(layout.app_log_dirs(app)).await;
    } else if layout.app_log_dirs(app).any(|dir| dir.try_exists().unwrap_or(true)) {
        // The site keeps local copies, which need the record that says who may read them.
        return;
    }
    node.context.apps.remove(&app);
    node.apps.borrow_mut().remove(&app);
    node.state_store.forget(app);
}

/// Uploads the logs, if they are aggregated. Says whether the local copies can go now.
async fn settle_logs(node: &NodeManager, app: AppId) -> bool {
    let Some(aggregation) = &node.log_aggregation else {
        let Some(limit) = node.context.settings.logs.max_retained_bytes else { return false };
        let dirs: Vec<_> = node.context.layout.app_log_dirs(app).collect();
        return spawn_blocking(move || dirs.iter().map(|dir| size_of(dir)).sum::<u64>() > limit)
            .await
            .unwrap_or(false);
    };
    let record = node.apps.borrow().get(&app).filter(|record| !record.logs.is_uploaded).cloned();
    if let Some(record) = record {
        aggregation.finish(app, &record, || node.heartbeat_now.notify_one()).await;
        node.change_app(app, |record| {
            (record.logs.is_uploaded, record.logs.unwanted, record.tokens) =
                (true, Default::default(), Vec::new())
        });
        node.heartbeat_now.notify_one();
    }
    aggregation.settings.removes_local_copies
}

/// Waits, within reason, until every ended application's logs are uploaded.
pub async fn await_uploads(node: &NodeManager) {
    let is_due =
        || node.apps.borrow().values().any(|record| record.ended_at.is_some() && !record.logs.is_uploaded);
    let uploads = async {
        while node.log_aggregation.is_some() && is_due() {
            sleep(POLL).await;
        }
    };
    if timeout(LAST_UPLOADS, uploads).await.is_err() {
        tracing::warn!("some logs are not uploaded; they stay here, and the next agent tries again");
    }
}

/// Uploads what running applications have asked to have rolled.
pub async fn roll_logs(node: Rc<NodeManager>) {
    let Some(aggregation) = &node.log_aggregation else { return };
    while let Some(interval) = aggregation.settings.aggregation.roll_interval {
        sleep(interval).await;
        let roll = async |app: AppId| {
            let record = node.apps.borrow().get(&app).filter(|it| LogAggregation::is_rolling(it)).cloned()?;
            let policy = Policy::of(&record.logs.context, &aggregation.settings);
            let live = node
                .live()
                .into_iter()
                .filter(|container| container.id.app() == app)
                .map(|container| (container.id, policy.wants(container.id, container.is_am(), 0)));
            Some(aggregation.upload(app, &record, Cycle::Rolling(live.collect())).await)
        };
        join_all(node.running_apps().into_iter().map(roll)).await;
    }
}
