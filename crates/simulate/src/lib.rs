//! The real actors on a virtual clock: stories, replays of whole workloads, and plans for a running server.
//!
//! It has no scheduling rule of its own, and knows nothing of ports, security or the store.

mod comparison;
mod node_names;
mod offline;
mod plan;
mod recorder;
mod replay;
mod story;
pub mod trace;
mod tune;
mod workload;

pub use comparison::{Best, Comparison};
pub use plan::plan;
pub use recorder::Recorder;
pub use replay::{Figures, Outcome, ReplayError, ReplaySetup, replay};
pub use story::*;
pub use tune::{Answer, Goal, Question, TuneError, tune};
pub use workload::{MAX_NODES, Workload, WorkloadError};
