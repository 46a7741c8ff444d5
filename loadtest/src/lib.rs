//! Drives a running scheduler with simulated nodes and ApplicationMasters, and checks what it hands out.
//!
//! It knows the server only through Hadoop RPC and HTTP, so it can drive a stock ResourceManager too.

mod checker;
mod churn;
mod cluster;
pub mod compare;
mod config;
mod crosscheck;
mod drive;
mod epochs;
mod error;
mod http;
mod master;
mod node;
mod options;
mod process_usage;
mod protocol;
mod report;
mod rpc;
mod runtime;
mod stats;
mod timing;

pub use config::write_config;
pub use drive::run;
pub use error::Error;
pub use options::Options;
pub use report::Report;
