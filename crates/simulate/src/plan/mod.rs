//! What a refresh would do: two copies of the running scheduler go on side by side, and one is refreshed.

mod changes;
mod limits;

use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_actors::cluster::CallResult;
use heddle_actors::dry_run::DryRun;
use heddle_actors::messages::SchedulerCopy;
use heddle_api::model::plan::Plan;
use heddle_policy::config::SchedulerConfig;

/// The look ahead is cut short after this much real time.
const BUDGET: Duration = Duration::from_secs(30);

/// It blocks, and needs a thread that has no actors.
pub fn plan(fork: SchedulerCopy, config: Arc<SchedulerConfig>, ahead_seconds: u32) -> CallResult<Plan> {
    // The copies must not count in the server's metrics.
    metrics::with_local_recorder(&metrics::NoopRecorder, || {
        crate::offline::offline_system().block_on(dry_run(fork, config, ahead_seconds))
    })
}

async fn dry_run(fork: SchedulerCopy, config: Arc<SchedulerConfig>, ahead_seconds: u32) -> CallResult<Plan> {
    let began = Instant::now();
    let (mut without, mut with) = (DryRun::start(fork.clone()).await?, DryRun::start(fork).await?);
    let now = without.view().await?;
    if let Err(faults) = with.refresh(config).await? {
        return Ok(Plan {
            errors: faults.into_iter().map(|fault| fault.message).collect(),
            ..Plan::default()
        });
    }
    let mut plan = Plan::default();
    while plan.ahead_seconds == 0 || (plan.ahead_seconds < ahead_seconds && began.elapsed() < BUDGET) {
        without.tick().await;
        with.tick().await;
        if plan.ahead_seconds == 0 {
            let (before, after) = (without.view().await?, with.view().await?);
            (plan.queues, plan.limits) = (changes::queues(&before, &after), limits::moved(&before, &after));
        }
        without.offer_nodes().await;
        with.offer_nodes().await;
        plan.ahead_seconds += 1;
    }
    let (unchanged, changed) = (without.view().await?, with.view().await?);
    plan.holdings = changes::holdings(&now, &unchanged, &changed);
    plan.would_start = changes::starting(&now, &changed, &unchanged);
    plan.would_not_start = changes::starting(&now, &unchanged, &changed);
    let (kills, kills_anyway);
    ((plan.preempted, kills), (plan.preempted_anyway, kills_anyway)) = (with.kills(), without.kills());
    plan.at_risk = changes::risks(&now, &kills, &kills_anyway);
    Ok(plan)
}
