//! Each operation of the ResourceManager, once: who may, whether it is valid, and doing it.
//!
//! An edge describes what a connection has shown as a [`Caller`], and exchanges that for a proof of authorization:
//! a [`Viewer`], [`User`], [`Admin`], [`AuthorizedNode`] or [`AuthorizedAm`]. Only this crate makes those, and every
//! operation takes one. Without a proof an edge can only read.

mod addresses;
mod allocation_file;
mod app_tokens;
mod apps;
pub mod audit;
mod authorization;
mod caller;
mod conf_versions;
mod delegation;
mod election;
mod error;
mod exposure;
mod failover;
pub mod failure;
mod history;
mod issued_tokens;
mod issuer;
mod labels;
mod launcher;
pub mod links;
pub mod listing;
mod log_statuses;
pub mod logs;
mod masters;
pub mod meters;
mod node_login;
mod nodes;
mod page_passes;
mod privacy;
mod racks;
mod reader;
mod refresh;
mod renewal;
mod scheduler_conf;
mod security;
mod service;
mod sessions;
mod start;
pub mod takeover;
mod timeline;
mod timeline_backlog;
mod what_if;

pub use addresses::Addresses;
pub use allocation_file::watch_allocation_file;
pub use apps::ViewableApp;
pub use authorization::{Admin, Authorization, User, Viewer};
pub use caller::{Caller, HttpClaim};
pub use delegation::{NewToken, TokenManager};
pub use election::ElectionReader;
pub use error::Error;
pub use failover::{Failover, FailoverAdmin, FailoverError, HaStatus};
pub use heddle_history::{Freshness, Grouping};
pub use history::ReplayStream;
pub use issued_tokens::TokenError;
pub use issuer::Issuer;
pub use labels::UnknownNodes;
pub use launcher::LaunchReporter;
pub use masters::{AmToken, AuthorizedAm};
pub use node_login::NodeLogin;
pub use nodes::AuthorizedNode;
pub use privacy::NodeKind;
pub use reader::ClusterReader;
pub use refresh::log_warnings;
pub use renewal::RenewalFigures;
pub use scheduler_conf::{ConfUpdate, QueueUpdate};
pub use security::{Protocol, Security};
pub use service::Service;
pub use start::Parts;
pub use timeline::publish_to_timeline;
