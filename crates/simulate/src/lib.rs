//! The real actors on a virtual clock: stories, replays of whole workloads, and plans for a running server.

mod comparison;
mod plan;
mod recorder;
mod replay;
mod story;
pub mod trace;
mod workload;

use actix::{System, SystemRunner};
pub use comparison::Comparison;
use heddle_policy::{Name, NodeId};
pub use plan::plan;
pub use recorder::Recorder;
pub use replay::{Figures, Outcome, Setting, replay};
pub use story::*;
pub use workload::{MAX_NODES, Workload};

const USUAL_PORT: u16 = 8041;

/// Files name a node by its host, or as `host:port`.
fn node_id(name: &Name) -> NodeId {
    name.parse().unwrap_or_else(|_| NodeId { host: name.clone(), port: USUAL_PORT })
}

fn node_name(id: &NodeId) -> String {
    if id.port == USUAL_PORT { id.host.to_string() } else { id.to_string() }
}

/// With no sockets or timers to poll, waiting for the actors takes no system call.
fn offline_system() -> SystemRunner {
    System::with_tokio_rt(|| {
        tokio::runtime::Builder::new_current_thread()
            .build()
            .expect("a runtime without drivers opens nothing")
    })
}
