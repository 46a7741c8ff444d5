//! The tester's own thread and open files.

use crate::Error;

pub fn on_this_thread<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Error::call("starting up", cause))?;
    tokio::task::LocalSet::new().block_on(&runtime, work)
}

/// Raises the limit on open files to hold this many connections, and those for submissions and REST.
pub fn allow_connections(connections: u64) -> Result<(), Error> {
    let needed = connections + 512;
    let allowed = rlimit::increase_nofile_limit(needed).map_err(|cause| Error::call("starting up", cause))?;
    if allowed < needed {
        return Err(Error::Usage(format!(
            "this test needs {needed} open files and may have {allowed}: \
             see ulimit -Hn, --nodes-per-connection and --connected-apps"
        )));
    }
    Ok(())
}
