//! Hadoop RPC for client and server: IPC version 9, SASL DIGEST-MD5, YARN's tokens and its messages.
//!
//! The protocol lives in state machines that take bytes and give bytes ([`server::Session`],
//! [`client::Session`]). Thin tokio drivers put them on sockets. Nothing here knows of scheduling.

#[macro_use]
pub mod schema;

pub mod client;
pub mod credentials;
mod error;
pub mod frame;
pub mod heartbeat;
pub mod keys;
pub mod messages;
pub mod peer;
pub mod protocols;
pub mod sasl;
pub mod server;
pub mod tokens;

pub use error::{Malformed, RemoteError, exceptions};
pub use prost::Message;
pub use protocols::Method;

/// The Hadoop release whose protocols are served. Clients compare it to choose features, and a node may refuse a
/// ResourceManager older than its `yarn.nodemanager.resourcemanager.minimum.version`.
pub const HADOOP_VERSION: &str = "3.4.2";
