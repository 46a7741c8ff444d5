//! What clients are told about applications, nodes and queues.

mod apps;
mod nodes;
mod queues;

pub use apps::{AppReporter, attempt, container};
pub use nodes::{metrics, node};
pub use queues::{QueueReporter, rights};
