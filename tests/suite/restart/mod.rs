//! What outlasts a restart, and what a failing store does.

mod log;
pub mod server;
mod store;
mod under_load;
