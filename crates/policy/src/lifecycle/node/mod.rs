//! The life of a node.

mod calls;
mod containers;
mod context;
mod record;
mod rm_node;
#[cfg(test)]
mod tests;
mod unconfirmed;

pub use calls::*;
pub use context::{NodeChange, NodeContext, NodeEffect};
pub use record::*;
pub use rm_node::RmNode;
