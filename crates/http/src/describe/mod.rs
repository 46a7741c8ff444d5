//! Fills the types of Heddle's own API from the scheduler's snapshots and records.

mod app;
mod cluster;
mod explanation;
mod node;
mod preemption;
mod queue;

pub use app::{app, container};
pub use cluster::{event, overview};
pub use explanation::explanation;
pub use node::node;
pub use preemption::preemptions;
pub use queue::queue_tree;

fn text_of(name: Option<&heddle_policy::Name>) -> Option<String> {
    name.map(|name| name.to_string())
}
