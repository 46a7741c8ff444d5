//! What outlasts a restart, and what a failing store does.

mod clock;
mod lapses;
mod log;
mod memory;
mod recovery;
pub mod server;
mod store;
mod tasks;
mod under_load;
