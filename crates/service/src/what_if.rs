//! What administrators ask of the scheduler's insides: a plan, a trace, and a check of its accounts.

use std::sync::Arc;

use heddle_actors::cluster::{CallResult, ErrorKind};
use heddle_api::model::plan::{Plan, PlanRequest};
use heddle_conf::{FileOverlay, Finding, Loaded, Source};
use heddle_policy::Millis;
use heddle_simulate::Recorder;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit, oneshot};

use crate::authorization::Admin;
use crate::error::Error;
use crate::service::Service;

const AHEAD_SECONDS: u32 = 300;
const MAX_AHEAD_SECONDS: u32 = 3600;
const MAX_RECORDERS: usize = 4;

impl Service {
    /// Says what a refresh to other files would do, and changes nothing.
    pub async fn plan(self: &Arc<Self>, _: &Admin, request: PlanRequest) -> Result<Plan, Error> {
        // Each plan holds two copies of the scheduler.
        static TURN: Semaphore = Semaphore::const_new(1);
        let ahead = request.ahead_seconds.unwrap_or(AHEAD_SECONDS);
        if ahead > MAX_AHEAD_SECONDS {
            let why = format!("A plan looks at most {MAX_AHEAD_SECONDS} seconds ahead.");
            return Err(ErrorKind::Invalid.because(why).into());
        }
        let busy = |_| Error::Busy("Another plan is being made. Try again shortly.".into());
        let (turn, source) = (TURN.try_acquire().map_err(busy)?, self.proposed(request)?);
        // The files are the caller's, though they are read as if they were in the server's folder.
        let folder = source.dir.as_ref().map(|dir| dir.join("").display().to_string()).unwrap_or_default();
        let line = |finding: &Finding| finding.to_string().trim_start_matches(&folder).to_owned();
        let lines = |findings: &[Finding]| findings.iter().map(line).collect();
        let loaded = match self.render(move |_| heddle_conf::load(&source)).await? {
            Ok(loaded) => loaded,
            Err(report) => {
                return Ok(Plan {
                    errors: lines(&report.errors),
                    warnings: lines(&report.warnings),
                    ..Plan::default()
                });
            }
        };
        let (fork, (reply, answer)) = (self.actors().copy_scheduler().await?, oneshot::channel());
        std::thread::spawn(move || {
            drop(reply.send((heddle_simulate::plan(fork, loaded.scheduler, ahead), turn)))
        });
        let (plan, _) =
            answer.await.map_err(|_| ErrorKind::Stopping.because("The server is shutting down."))?;
        Ok(Plan { warnings: lines(&loaded.warnings), ..plan? })
    }

    /// What a refresh would read, were the request's files in place.
    fn proposed(&self, request: PlanRequest) -> CallResult<Source> {
        let (loaded, mut texts) = (self.loaded(), request.files);
        if let Some(text) = request.allocations {
            if loaded.scheduler.as_fair().is_none() {
                return Err(
                    ErrorKind::Invalid.because("That is an allocation file, and the scheduler is not Fair.")
                );
            }
            let name = loaded.allocation_file.as_ref().and_then(|file| file.file_name());
            texts
                .insert(name.map_or("fair-scheduler.xml".into(), |name| name.to_string_lossy().into()), text);
        }
        texts.extend(request.diff.map(|diff| patched(&loaded, &diff)).transpose()?);
        let mut source = self.source();
        source.dir.get_or_insert_with(|| ".".into());
        source.overlay =
            Some(Arc::new(FileOverlay { texts, in_use: loaded.files.clone(), ..FileOverlay::default() }));
        Ok(source)
    }

    /// Records the workload for as long as it `lasts`, or else until it is dropped. Keep the permit until then.
    pub async fn trace(
        &self,
        _: &Admin,
        lasts: Option<Millis>,
    ) -> Result<(Recorder, SemaphorePermit<'static>), Error> {
        static RECORDERS: Semaphore = Semaphore::const_new(MAX_RECORDERS);
        let busy = |_| Error::Busy(format!("{MAX_RECORDERS} traces are being recorded."));
        let permit = RECORDERS.try_acquire().map_err(busy)?;
        Ok((Recorder::start(self.actors(), lasts).await?, permit))
    }

    /// One line for each figure on which nodes, applications and queues disagree.
    pub async fn audit_scheduler(&self, _: &Admin) -> CallResult<Vec<String>> {
        static TURN: Mutex<()> = Mutex::const_new(());
        let _turn = TURN.lock().await;
        self.actors().audit().await
    }
}

/// The name of the file in use that `diff` concerns, and its text afterwards.
fn patched(loaded: &Loaded, diff: &str) -> CallResult<(String, String)> {
    let invalid = |why: String| ErrorKind::Invalid.because(why);
    let patch = diffy::Patch::from_str(diff)
        .map_err(|cause| invalid(format!("The diff cannot be read: {cause}.")))?;
    let name = patch
        .modified()
        .and_then(|path| path.trim().rsplit('/').next())
        .ok_or_else(|| invalid("The diff names no file.".into()))?;
    let in_use =
        loaded.files.iter().filter(|path| path.file_name().is_some_and(|it| it == name)).cloned().collect();
    let text = FileOverlay::copies_of(&in_use)
        .into_values()
        .next()
        .ok_or_else(|| invalid(format!("The server uses no file called {name:.100}.")))?;
    // A diff that has been mailed or pasted may have other line endings than the file.
    let unix = diff.replace("\r\n", "\n");
    let applied =
        diffy::apply(&text.replace("\r\n", "\n"), &diffy::Patch::from_str(&unix).unwrap_or(patch.clone()));
    Ok((
        name.to_owned(),
        applied.map_err(|cause| invalid(format!("The diff does not fit the server's {name}: {cause}.")))?,
    ))
}
