//! The life of nodes and applications, through the actors.

mod apps;
mod memory;
mod nodes;
mod pauses;
mod silent_nodes;
mod snapshots;
mod threads;
