//! The application of a run: it is submitted, and killed if the run is cut short.

use heddle_policy::lifecycle::app::AppDetails;
use std::sync::Arc;
use std::time::Duration;

use heddle_convert::Wired;
use heddle_policy::AppId;
use heddle_wire::client::{Login, Retry, RmProxy};
use heddle_wire::messages::{self as pb, FinalApplicationStatus};
use heddle_wire::protocols::client::ForceKillApplication;
use heddle_wire::protocols::master::RegisterApplicationMaster;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::timeout;

use super::error::{SIGNALLED, Stop};
use super::job::say;
use super::master::{AppMaster, registration};
use super::script::Script;
use super::{Job, Scheduler, waiting};
use crate::run::error::RunError;

/// For how long running copies outlast a scheduler that does not answer.
const MAX_SCHEDULER_OUTAGE: Duration = Duration::from_secs(120);
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const SIGPIPE: u8 = 13;

pub async fn run(job: Arc<Job>, scheduler: Scheduler) -> Result<u8, RunError> {
    let script = Arc::new(Script::new(&job)?);
    let (user, login) = (
        heddle_conf::login::name().unwrap_or_default(),
        scheduler.login.clone().ok_or(RunError::NoUserName)?,
    );
    let mut client = connect(scheduler.client_addresses.clone(), login, Duration::ZERO);
    let application_id = client.new_application().await?;
    let (app, signalled) = (AppId::from_wire(application_id), signalled()?);

    let work = async {
        let proxy = submit(&job, &mut client, app, scheduler.master_addresses.clone()).await?;
        let (waiting, watched) = watch::channel(0);
        tokio::spawn(waiting::report_reasons(job.clone(), scheduler, app, watched));
        AppMaster::new(job.clone(), script, user, proxy, waiting).run(app).await
    };
    let stop = tokio::select! {
        outcome = work => match outcome {
            Ok(status) => return Ok(status),
            Err(stop) => stop,
        },
        number = signalled => Stop::Signal(number),
    };

    let note = match &stop {
        Stop::Signal(_) => "heddle run was interrupted".to_owned(),
        Stop::OutputClosed => "the output of heddle run was closed".to_owned(),
        Stop::Failed(why) => why.to_string(),
    };
    let request = pb::KillApplicationRequest { application_id, diagnostics: Some(note) };
    let outcome = client.application_report(application_id);
    let earlier_end = timeout(KILL_TIMEOUT, outcome).await.ok().and_then(Result::ok).and_then(|report| {
        (report.final_application_status() != FinalApplicationStatus::Undefined).then_some(report.diagnostics)
    });
    let killed =
        matches!(timeout(KILL_TIMEOUT, client.call::<ForceKillApplication>(&request)).await, Ok(Ok(_)));
    match stop {
        Stop::Failed(why) => Err(earlier_end.map_or(why, |diagnostics| RunError::Ended { diagnostics })),
        Stop::OutputClosed => Ok(SIGNALLED + SIGPIPE),
        Stop::Signal(number) => {
            match killed {
                true => job.note(&format!("killed {app}")),
                false => say(&format!("could not kill {app}. Try `heddle application -kill {app}`.")),
            }
            Ok(SIGNALLED + number)
        }
    }
}

/// A call is repeated for `max_wait` while nothing answers.
fn connect(addresses: Vec<String>, login: Login, max_wait: Duration) -> RmProxy {
    let (first_pause, longest_pause) = (Duration::from_millis(50), Duration::from_millis(500));
    let retry = Retry { max_wait, first_pause, longest_pause, call_timeout: Duration::from_secs(20) };
    RmProxy::new(addresses, login, retry)
}

/// Listens from now on, and yields the signal's number.
fn signalled() -> Result<impl Future<Output = u8>, RunError> {
    let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
    // Under `nohup` a hang-up is ignored, and must stay so.
    let ignored = procfs::process::Process::myself().and_then(|process| process.status());
    let hangup = SignalKind::hangup();
    kinds.extend(
        ignored.is_ok_and(|status| status.sigign >> (hangup.as_raw_value() - 1) & 1 == 0).then_some(hangup),
    );
    let listen = |kind: SignalKind| {
        let mut signals = signal(kind).map_err(RunError::Signals)?;
        Ok(Box::pin(async move {
            signals.recv().await;
            kind.as_raw_value() as u8
        }))
    };
    let all = futures_util::future::select_all(
        kinds.into_iter().map(listen).collect::<Result<Vec<_>, RunError>>()?,
    );
    Ok(async { all.await.0 })
}

/// Returns the connection of a registered AM.
async fn submit(
    job: &Job,
    client: &mut RmProxy,
    app: AppId,
    addresses: Vec<String>,
) -> Result<RmProxy, RunError> {
    let context = pb::ApplicationSubmissionContext {
        application_id: app.to_wire(),
        application_name: job.name.clone(),
        application_type: AppDetails::COMMAND.into(),
        queue: job.queue.clone(),
        am_container_spec: pb::ContainerLaunchContext { tokens: job.tokens.clone(), ..Default::default() },

        application_tags: job.tags.clone(),
        application_timeouts: Vec::from_iter(job.lifetime.map(|seconds| pb::ApplicationTimeoutMap {
            application_timeout_type: pb::ApplicationTimeoutType::Lifetime.into(),
            timeout: seconds.into(),
        })),
        ..Default::default()
    };
    let token = client.submit_unmanaged(context, None).await?;
    let mut proxy = connect(addresses, Login::Token(token, job.protections), MAX_SCHEDULER_OUTAGE);
    let queue = proxy.call::<RegisterApplicationMaster>(&registration()).await?.queue;
    job.note(&format!("{app} in queue {queue}"));
    Ok(proxy)
}
