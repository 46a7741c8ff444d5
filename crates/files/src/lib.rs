//! The file systems that hold jobs' files and their aggregated logs, and the formats of those logs. It knows
//! nothing of containers, of scheduling or of who may read what. Every call blocks, and none for ever.

mod delegation;
mod file_system;
mod hdfs;
pub mod java;
mod kms;
mod local;
mod location;
pub mod logs;
mod objects;
mod site;
mod token_endpoint;
mod user;
mod waiter;

pub use delegation::Renewer;
pub use file_system::{FileStatus, FileSystem, NewFile, Source};
pub use location::Location;
pub use site::Site;
pub use user::User;
pub use waiter::Cancel;
