//! Resources, the queue tree and every scheduling rule, as plain data and pure functions.
//!
//! Nothing here knows of actors, I/O or the wall clock: time is an argument.

pub mod books;
pub mod calculator;
pub mod capacity;
pub mod config;
pub mod container;
pub mod explain;
pub mod fair;
mod fifo;
pub mod gang;
pub mod ids;
pub mod leaf;
pub mod lifecycle;
pub mod offer;
pub mod order;
pub mod placement;
pub mod preemption;
pub mod reason;
pub mod request;
pub mod resources;
mod sizing;
pub mod spec;
pub mod terms;
pub mod tree;
pub mod usage;
pub mod view;

pub use calculator::Calculator;
pub use ids::{AppId, AttemptId, ContainerId, Millis, Name, NodeId, Partition, QueueId};
pub use resources::Resources;
