//! Drives a running scheduler with simulated nodes and ApplicationMasters, and checks what it hands out.

mod books;
pub mod compare;
mod config;
mod crosscheck;
mod drive;
mod epochs;
mod http;
mod master;
mod meter;
mod node;
mod options;
mod protocol;
mod report;
mod rpc;
mod tally;
mod turnover;
mod world;

use std::path::PathBuf;

pub use config::write_config;
pub use options::Options;
use options::Wire;
pub use report::Report;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("{call}: {cause}")]
    Call { call: String, cause: String },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: std::io::Error },
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    fn call(call: impl Into<String>, cause: impl ToString) -> Self {
        Self::Call { call: call.into(), cause: cause.to_string() }
    }
}

/// Runs the whole test on the calling thread, which leaves the other cores to the server.
pub fn run(options: &Options) -> Result<Report, Error> {
    options.check()?;
    let clients: Vec<_> = options.servers_at(None)?.into_iter().map(http::Client::new).collect();
    let client = clients[0].clone();
    let rest = http::Rest::new(clients);
    match options.protocol {
        Wire::Http => on_this_thread(drive::drive(http::JsonApi::new(client), rest, options)),
        Wire::Rpc => on_this_thread(drive::drive(rpc::HadoopRpc::new(options)?, rest, options)),
    }
}

fn on_this_thread<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Error::call("starting up", cause))?;
    tokio::task::LocalSet::new().block_on(&runtime, work)
}

/// Raises the limit on open files to hold this many connections, and those for submissions and REST.
fn allow_connections(connections: u64) -> Result<(), Error> {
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
