//! The life of a node.

mod calls;
mod life;
mod record;
mod tenants;
#[cfg(test)]
mod tests;
mod unconfirmed;
mod world;

pub use calls::*;
pub use life::Node;
pub use record::*;
pub use world::{Booking, NodeEffect, NodeWorld};
