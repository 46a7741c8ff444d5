//! The application of a run: it is submitted, and killed if the run is cut short.

use std::sync::Arc;
use std::time::Duration;

use heddle_convert::Wired;
use heddle_policy::AppId;
use heddle_wire::client::Login;
use heddle_wire::messages::{self as pb, FinalApplicationStatus};
use heddle_wire::protocols::client::{
    ForceKillApplication, GetApplicationReport, GetNewApplication, SubmitApplication,
};
use heddle_wire::protocols::master::RegisterApplicationMaster;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::timeout;

use super::line::Line;
use super::master::{Master, registration};
use super::script::Script;
use super::{Job, SIGNALLED, Scheduler, say, waiting};

/// For how long running copies outlast a scheduler that does not answer.
const PATIENCE: Duration = Duration::from_secs(120);
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const SIGPIPE: u8 = 13;

/// Why a run ends before its copies have.
pub enum Stop {
    Signal(u8),
    ReaderLeft,
    Fault(String),
}

impl From<String> for Stop {
    fn from(why: String) -> Self {
        Self::Fault(why)
    }
}

pub async fn run(job: Arc<Job>, scheduler: Scheduler) -> Result<u8, String> {
    let script = Arc::new(Script::new(&job)?);
    let user = heddle_conf::login::name().ok_or("this account has no name: set HADOOP_USER_NAME.")?;
    let mut client = Line::new(scheduler.client_addresses.clone(), Login::User(user.into()), Duration::ZERO);
    let application_id = client.call::<GetNewApplication>(&pb::Empty {}).await?.application_id;
    let (app, signalled) = (AppId::from_wire(application_id), signalled()?);

    let work = async {
        let line = submit(&job, &mut client, app, scheduler.master_addresses.clone()).await?;
        let (waiting, watched) = watch::channel(0);
        tokio::spawn(waiting::narrate(job.clone(), scheduler, app, watched));
        Master::new(job.clone(), script, user, line, waiting).run(app).await
    };
    let stop = tokio::select! {
        outcome = work => match outcome {
            Ok(status) => return Ok(status),
            Err(stop) => stop,
        },
        number = signalled => Stop::Signal(number),
    };

    let note = match &stop {
        Stop::Signal(_) => "heddle run was interrupted",
        Stop::ReaderLeft => "the output of heddle run was closed",
        Stop::Fault(why) => why,
    };
    let request = pb::KillApplicationRequest { application_id, diagnostics: Some(note.to_owned()) };
    let outcome = report(&mut client, app);
    let earlier_end = timeout(KILL_TIMEOUT, outcome).await.ok().and_then(Result::ok).and_then(|report| {
        (report.final_application_status() != FinalApplicationStatus::Undefined).then_some(report.diagnostics)
    });
    let killed =
        matches!(timeout(KILL_TIMEOUT, client.call::<ForceKillApplication>(&request)).await, Ok(Ok(_)));
    match stop {
        Stop::Fault(why) => Err(earlier_end.unwrap_or(why)),
        Stop::ReaderLeft => Ok(SIGNALLED + SIGPIPE),
        Stop::Signal(number) => {
            match killed {
                true => job.note(&format!("killed {app}")),
                false => say(&format!("could not kill {app}. Try `heddle application -kill {app}`.")),
            }
            Ok(SIGNALLED + number)
        }
    }
}

/// Listens from now on, and yields the signal's number.
fn signalled() -> Result<impl Future<Output = u8>, String> {
    let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
    // Under `nohup` a hang-up is ignored, and must stay so.
    let ignored = procfs::process::Process::myself().and_then(|process| process.status());
    let hangup = SignalKind::hangup();
    kinds.extend(
        ignored.is_ok_and(|status| status.sigign >> (hangup.as_raw_value() - 1) & 1 == 0).then_some(hangup),
    );
    let listen = |kind: SignalKind| {
        let mut signals = signal(kind).map_err(|cause| format!("cannot listen for signals: {cause}"))?;
        Ok(Box::pin(async move {
            signals.recv().await;
            kind.as_raw_value() as u8
        }))
    };
    let all =
        futures_util::future::select_all(kinds.into_iter().map(listen).collect::<Result<Vec<_>, String>>()?);
    Ok(async { all.await.0 })
}

async fn report(client: &mut Line, app: AppId) -> Result<pb::ApplicationReport, String> {
    let request = pb::GetApplicationReportRequest { application_id: app.to_wire() };
    Ok(client.call::<GetApplicationReport>(&request).await?.application_report)
}

/// Returns the line of a registered AM.
async fn submit(job: &Job, client: &mut Line, app: AppId, addresses: Vec<String>) -> Result<Line, String> {
    let application_submission_context = pb::ApplicationSubmissionContext {
        application_id: app.to_wire(),
        application_name: job.name.clone(),
        application_type: "COMMAND".into(),
        queue: job.queue.clone(),
        unmanaged_am: true,
        application_tags: job.tags.clone(),
        application_timeouts: Vec::from_iter(job.lifetime.map(|seconds| pb::ApplicationTimeoutMap {
            application_timeout_type: pb::ApplicationTimeoutType::Lifetime.into(),
            timeout: seconds.into(),
        })),
        ..Default::default()
    };
    client
        .call::<SubmitApplication>(&pb::SubmitApplicationRequest { application_submission_context })
        .await?;
    let report = report(client, app).await?;
    let mut line =
        Line::new(addresses, Login::Token(report.am_rm_token.ok_or(report.diagnostics)?), PATIENCE);
    let queue = line.call::<RegisterApplicationMaster>(&registration()).await?.queue;
    job.note(&format!("{app} in queue {queue}"));
    Ok(line)
}
