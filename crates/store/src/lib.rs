//! The store: what a restart must not lose. `docs/recovery.md` describes it and its format.
//!
//! It keeps the changes that the actors hand it, on a disk or in ZooKeeper, and elects the leader. It decides
//! nothing about scheduling, and knows nothing of RPC or HTTP.

mod app;
mod backend;
mod codec;
mod containers;
mod delegation;
pub mod disk;
mod format;
pub mod hadoop;
mod lease;
mod page_log;
mod pending;
mod records;
mod store;
mod writer;
pub mod zookeeper;

pub use app::{read_summary, write_summary};
pub use backend::{Backend, Batch};
pub use codec::RecordError;
pub use delegation::{DelegationKey, DelegationKeys, SavedToken, SavedTokens};
pub use format::FormatError;
pub use lease::Lease;
pub use pending::PendingWrites;
pub use records::{
    Contents, Entry, KEY_PURPOSES, RmEpoch, SavedKeys, SavedRing, UnreadableRecord, check_size,
};
pub use store::Store;
