//! What Heddle's HTTP APIs say, and a client for them. It knows the server only from outside.

pub mod address;
pub mod client;
pub mod json;
pub mod links;
pub mod logs;
pub mod model;
pub mod negotiate;
pub mod table;
pub mod text;
pub mod time;
