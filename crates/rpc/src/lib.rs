//! Hadoop RPC: four ports that translate calls for the service, and the launcher that starts AMs on nodes. It
//! decides nothing.

mod admin;
mod client;
mod connections;
mod errors;
mod failover;
mod grant;
mod launch_context;
mod launcher;
mod master;
mod ports;
mod reports;
mod server;
mod subjects;
mod tracker;
mod user;

pub use ports::Ports;
pub use server::RpcServer;
