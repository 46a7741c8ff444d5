//! Uploads applications' logs to the remote folder, and keeps the reports of that for the ResourceManager.

mod local;
mod policy;
mod remote;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use heddle_conf::UploadSettings;
use heddle_convert::Wired;
use heddle_files::logs::LocalLog;
use heddle_files::{Cancel, User};
use heddle_policy::{AppId, ContainerId};
use heddle_wire::messages::{LogAggregationReport, LogAggregationStatus as Status};
use policy::NameFilter;
pub use policy::Policy;
use remote::RemoteDir;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::context::NmContext;
use crate::state_store::NmAppRecord;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct LogAggregation {
    context: Arc<NmContext>,
    pub settings: Arc<UploadSettings>,
    slots: Semaphore,
    /// For each application, the logs that have been uploaded and are still here. Its uploads take turns.
    uploaded: RefCell<HashMap<AppId, Rc<Mutex<HashSet<LocalLog>>>>>,
    unsent: RefCell<BTreeMap<AppId, LogAggregationReport>>,
}

/// Which upload it is.
pub enum Cycle {
    /// With each container that still runs, and whether the policy wants it so far.
    Rolling(HashMap<ContainerId, bool>),
    Last,
}

pub fn report(app: AppId, status: Status, diagnostics: String) -> LogAggregationReport {
    LogAggregationReport { application_id: app.to_wire(), log_aggregation_status: status.into(), diagnostics }
}

impl LogAggregation {
    pub fn new(context: &Arc<NmContext>) -> Option<Self> {
        let settings = Arc::new(context.settings.logs.upload.clone()?);
        let (slots, (uploaded, unsent)) = (Semaphore::new(settings.at_once), Default::default());
        Some(Self { context: context.clone(), settings, slots, uploaded, unsent })
    }

    pub fn take_reports(&self) -> Vec<LogAggregationReport> {
        self.unsent.take().into_values().collect()
    }

    fn note(&self, app: AppId, status: Status, diagnostics: String) {
        self.unsent.borrow_mut().insert(app, report(app, status, diagnostics));
    }

    pub fn is_rolling(record: &NmAppRecord) -> bool {
        NameFilter::rolling(&record.logs.context).is_some()
    }

    /// It returns once the upload has succeeded, and calls `failed` after each try that has not.
    pub async fn finish(&self, app: AppId, record: &NmAppRecord, failed: impl Fn()) {
        self.note(app, Status::Running, String::new());
        let mut pause = FIRST_PAUSE;
        while !self.upload(app, record, Cycle::Last).await {
            failed();
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        self.uploaded.borrow_mut().remove(&app);
        self.note(app, Status::Succeeded, String::new());
    }

    /// Says whether it succeeded.
    pub async fn upload(&self, app: AppId, record: &NmAppRecord, cycle: Cycle) -> bool {
        let uploaded = self.uploaded.borrow_mut().entry(app).or_default().clone();
        let (mut uploaded, _slot) = (uploaded.lock().await, self.slots.acquire().await);
        let (context, settings, record, before) =
            (self.context.clone(), self.settings.clone(), record.clone(), uploaded.clone());
        let (_wanted, cancel) = Cancel::when_dropped();
        let work =
            spawn_blocking(move || upload(&context, &settings, (app, &record), &cycle, before, &cancel));
        match work.await.unwrap_or_else(|cause| Err(io::Error::other(cause))) {
            Ok(now) => {
                *uploaded = now;
                self.note(app, Status::Running, String::new());
                true
            }
            Err(error) => {
                tracing::warn!(%app, %error, "could not upload the logs, which stay here until it succeeds");
                let why = format!(
                    "{} could not upload the logs, and will try again: {error}",
                    self.context.node_id
                );
                self.note(app, Status::RunningWithFailure, format!("{why:.2000}"));
                false
            }
        }
    }
}

/// Returns the logs that are here and have been uploaded.
fn upload(
    context: &NmContext,
    settings: &UploadSettings,
    (app, record): (AppId, &NmAppRecord),
    cycle: &Cycle,
    before: HashSet<LocalLog>,
    cancel: &Cancel,
) -> io::Result<HashSet<LocalLog>> {
    let (at_end, rolling) =
        (NameFilter::at_end(&record.logs.context), NameFilter::rolling(&record.logs.context));
    let is_wanted = |container: ContainerId, name: &str| {
        let is_rolled = rolling.as_ref().is_some_and(|filter| filter.takes(name));
        match cycle {
            Cycle::Rolling(live) if live.contains_key(&container) => live[&container] && is_rolled,
            // It has started since.
            Cycle::Rolling(_) if context.live.contains(&container) => false,
            _ => !record.logs.unwanted.contains(&container.to_string()) && (at_end.takes(name) || is_rolled),
        }
    };
    let (mut uploaded, mut containers) = (HashSet::new(), Vec::new());
    for (container, mut logs) in local::list(&context.layout, app, &record.owner.account)? {
        logs.retain(|log| is_wanted(container, &log.name));
        uploaded.extend(logs.iter().cloned());
        logs.retain(|log| !before.contains(log));
        containers.extend((!logs.is_empty()).then_some((container, logs)));
    }
    if !containers.is_empty() {
        let user = User::Named {
            name: record.owner.user.clone(),
            tokens: context.security.tokens_of(app, &record.tokens),
        };
        RemoteDir {
            settings,
            node: &context.node_id,
            app,
            owner: &record.owner,
            user,
            daemon: context.security.daemon(),
        }
        .upload(&containers, cancel)?;
    }
    if matches!(cycle, Cycle::Rolling(_)) && settings.removes_local_copies && !uploaded.is_empty() {
        local::remove_finished(uploaded.iter(), &record.owner.account);
    }
    Ok(uploaded)
}
