//! Drives a running scheduler with simulated nodes and ApplicationMasters, and checks what it hands out.
//!
//! It knows the server only through Hadoop RPC and HTTP, so it can drive a stock ResourceManager too.

mod applications;
mod asks;
mod checker;
mod churn;
mod cluster;
pub mod compare;
mod config;
mod crosscheck;
mod drive;
mod epochs;
mod error;
pub mod html;
mod http;
mod kerberos;
mod limit;
mod master;
mod measure;
mod node;
mod options;
mod own_server;
mod process_usage;
mod protocol;
mod report;
mod rpc;
mod runtime;
mod server;
mod stats;
mod text;
mod timing;

pub use config::write_config;
pub use drive::run;
pub use error::Error;
pub use limit::{Limit, find_limit};
pub use options::Options;
pub use report::Report;
