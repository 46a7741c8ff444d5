//! The spans by which one application or node can be followed through the log, with a filter such as
//! `warn,[app{id=application_1700000000000_0001}]=debug` or `warn,[node{id=host:8041}]=debug`.
//!
//! They are at the debug level, so at the default level each costs one comparison and formats nothing.

use heddle_policy::{AppId, NodeId};
use tracing::{Span, debug_span};

#[inline]
pub(crate) fn app(id: AppId) -> Span {
    debug_span!("app", %id)
}

#[inline]
pub(crate) fn node(id: &NodeId) -> Span {
    debug_span!("node", %id)
}

/// For what concerns an application and a node, outside the actors of either.
#[inline]
pub(crate) fn in_both(app_id: AppId, node_id: &NodeId, log: impl FnOnce()) {
    node(node_id).in_scope(|| app(app_id).in_scope(log));
}
