//! Which container made an application fail, and the end of its log.

use std::sync::Arc;
use std::time::Duration;

use heddle_actors::cluster::{AppState, CallResult, ContainerRun, FinalStatus, exit};
use heddle_policy::ContainerId;

use crate::apps::ViewableApp;
use crate::logs::Choice;
use crate::service::Service;

/// Where programs say why they stop, the likeliest first.
const LOGS: [&str; 4] = ["stderr", "syslog", "stdout", "prelaunch.err"];
const TAIL_BYTES: u32 = 4096;
/// The rest of the page must not wait for a node that is down.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Failure {
    /// `None` if no container ended badly.
    pub culprit: Option<ContainerRun>,
    /// A file's name, and its end.
    pub log: Option<(String, Vec<u8>)>,
}

/// `runs` are in the order in which they ended. A container that was only stopped or taken away is never the cause,
/// unless it was an AM whose end failed the application.
fn culprit(runs: Vec<ContainerRun>, has_am_died: bool) -> Option<ContainerRun> {
    let blame = |run: &ContainerRun| match run.exit_status? {
        _ if run.is_am && has_am_died => Some(4),
        exit::OVER_PHYSICAL_MEMORY | exit::OVER_VIRTUAL_MEMORY => Some(3),
        1.. | exit::NONE | exit::DISKS_FAILED => Some(if run.is_am { 2 } else { 1 }),
        _ => run.is_am.then_some(0),
    };
    runs.into_iter().filter(|run| blame(run).is_some()).max_by_key(blame)
}

impl Service {
    /// `None` unless the application has failed.
    pub async fn failure(self: &Arc<Self>, app: &ViewableApp) -> CallResult<Option<Failure>> {
        if app.final_status != FinalStatus::Failed {
            return Ok(None);
        }
        let mut runs = self.container_history(app.id, None).await?.runs;
        runs.retain(|run| !run.is_am || run.container.attempt == app.attempt().id);
        let culprit = culprit(runs, app.state == AppState::Failed);
        let log = async { self.last_words(app, culprit.as_ref()?.container).await };
        let log = tokio::time::timeout(PATIENCE, log).await.ok().flatten();
        Ok(Some(Failure { culprit, log }))
    }

    async fn last_words(
        self: &Arc<Self>,
        app: &ViewableApp,
        container: ContainerId,
    ) -> Option<(String, Vec<u8>)> {
        let app = &app.clone().into();
        let choice = Choice { containers: [container].into(), offset: 0, limit: 1, with_files: true };
        let files = self.list_logs(app, choice).await.ok()?.containers.pop()?.files;
        let rank = |name: &str| LOGS.iter().position(|known| name.ends_with(known)).unwrap_or(LOGS.len());
        let file = files.into_iter().filter(|file| file.bytes > 0).min_by_key(|file| rank(&file.name))?;
        let tail = self.find_log(app, container, &file.name).await.ok()?.tail(TAIL_BYTES).await.ok()?;
        Some((file.name, tail))
    }
}
