//! What the tests of several crates share. It is never published, and no product code uses it.

mod conf;
pub mod folder;
pub mod scene;

pub use conf::Conf;
