//! Asks a program on this host a question.

use std::ffi::OsStr;
use std::process::Stdio;
use std::time::Duration;

use heddle_policy::Name;
use tokio::process::Command;

pub const PATIENCE: Duration = Duration::from_secs(30);

/// The words that it prints. No shell sees the arguments.
pub async fn words<'a>(
    program: impl AsRef<OsStr>,
    arguments: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<Name>, String> {
    let running = Command::new(program).args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
    let finished = tokio::time::timeout(PATIENCE, running).await;
    let output =
        finished.map_err(|_| format!("no answer in {PATIENCE:?}"))?.map_err(|cause| cause.to_string())?;
    if !output.status.success() {
        return Err(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).split_whitespace().map(Name::from).collect())
}
