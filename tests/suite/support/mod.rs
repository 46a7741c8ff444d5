//! What the tests share.

mod server;

pub use server::{Server, heddle};
