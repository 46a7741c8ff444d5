//! Hadoop RPC for client and server: IPC version 9, SASL, YARN's tokens and its messages.
//!
//! The protocol lives in state machines that take bytes and give bytes ([`server::Session`],
//! [`client::Session`]). Thin tokio drivers put them on sockets. Nothing here knows of scheduling.

#[macro_use]
pub mod schema;

pub mod client;
pub mod container_use;
pub mod credentials;
pub mod delegation;
pub mod exceptions;
pub mod frame;
pub mod heartbeat;
pub mod keys;
mod malformed;
pub mod messages;
pub mod peer;
pub mod protocols;
pub mod raw_fields;
mod remote_error;
pub mod sasl;
pub mod server;
pub mod tokens;
mod version;

pub use malformed::Malformed;
pub use prost::Message;
pub use protocols::Method;
pub use remote_error::RemoteError;
pub use version::HADOOP_VERSION;
