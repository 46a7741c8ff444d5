//! The server's web port: Hadoop's REST API, Heddle's own APIs, the pages and the monitors' routes. It translates
//! for the service, and decides nothing.

mod audit;
mod call;
mod claim;
mod compress;
mod describe;
mod fault;
mod figures;
mod fullness;
mod jmx;
mod json_api;
mod links;
mod logs;
mod metrics;
mod operator_api;
mod pages;
mod payload;
mod proxy;
mod query;
mod reader;
mod rest;
mod routes;
mod select;
mod server;
mod standby;

pub use metrics::install as install_metrics;
pub use server::start;
pub use standby::start as start_standby;
