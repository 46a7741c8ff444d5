//! Waiting to lead, and ceasing to.
//!
//! A deposed leader replaces itself with a fresh copy of the program, under the same process id. Nothing
//! that it believed, and no connection that it held, outlasts that.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use heddle_conf::{HaSettings, Source};
use heddle_service::{ElectionReader, Security};
use heddle_store::zookeeper;
use heddle_store::zookeeper::{Elector, Leadership, StepDownReason};
use heddle_web::WebPort;
use tokio::sync::oneshot;

use super::{Outcome, Startup, watchdog};

/// Time for the reply to `transitionToStandby` to leave.
pub const LAST_REPLIES: Duration = Duration::from_millis(50);
const STEPPED_DOWN: &str = "HEDDLE_STEPPED_DOWN";

pub fn join_election(
    settings: HaSettings,
    source: &Source,
) -> Outcome<(Arc<Elector>, oneshot::Receiver<Leadership>)> {
    let (id, has_stepped_down) = (zookeeper::own_id(&settings)?, env::var_os(STEPPED_DOWN).is_some());
    if has_stepped_down {
        // The kernel has named the process after the link that it was run by.
        rustix::thread::set_name(c"heddle")?;
    }
    Ok(Elector::start(settings, id, has_stepped_down, watchdog::start(source)?)?)
}

/// Answers as a standby until this server is elected. `None` if it is told to stop first.
pub async fn wait(
    startup: &Startup,
    elector: Arc<Elector>,
    won: oneshot::Receiver<Leadership>,
    port: &WebPort,
    signalled: impl Future<Output = ()>,
) -> Outcome<Option<Leadership>> {
    let web = heddle_http::start_standby(
        ElectionReader::new(elector.clone()),
        startup.addresses.clone(),
        startup.security.clone(),
        port,
    )?;
    let handle = web.handle();
    actix::spawn(web);
    startup.addresses.announce("standing by");
    let leadership = tokio::select! {
        leadership = won => Some(leadership?),
        () = signalled => {
            // It may have the lock, and be reading the store.
            elector.become_standby().await;
            None
        }
    };
    handle.stop(false).await;
    Ok(leadership)
}

/// Hands the lead on, so that no other server need wait for this one's session to expire.
pub async fn resign(elector: Option<&Elector>, deposed: Option<&mut oneshot::Receiver<StepDownReason>>) {
    if let Some((elector, deposed)) = elector.zip(deposed) {
        elector.become_standby().await;
        let _ = deposed.await;
    }
}

/// It returns only if the program cannot be run.
pub fn step_down(why: &str, security: &Security) -> Outcome {
    tracing::warn!("becoming a standby: {why}");
    security.audit.flush();
    let mut arguments = env::args_os();
    // The link holds even after an upgrade has replaced the file.
    let mut fresh = Command::new("/proc/self/exe");
    fresh.arg0(arguments.next().unwrap_or_default()).args(arguments).env(STEPPED_DOWN, "1");
    watchdog::pass_to(&mut fresh);
    if let Err(why) = heddle_conf::last_valid::pass_to(&mut fresh) {
        tracing::warn!("the last valid configuration files cannot be kept: {why}");
    }
    Err(format!("cannot become a standby: {}", fresh.exec()).into())
}
