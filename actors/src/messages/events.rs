//! What happens in the cluster, for anyone who listens.

use std::sync::Arc;

use heddle_policy::container::Container;
use heddle_policy::lifecycle::app::AppRecord;
use heddle_policy::lifecycle::node::NodeRecord;
use heddle_policy::{Millis, Name};

/// How many events a slow reader may fall behind.
pub(crate) const BUFFERED_EVENTS: usize = 4096;

#[derive(Clone, Debug)]
pub enum Event {
    /// An application changed its state, queue or attempt.
    App(Arc<AppRecord>),
    /// A node changed its state.
    Node(Arc<NodeRecord>),
    /// The queues were refreshed, unless there is a `refusal`.
    Refresh {
        at: Millis,
        refusal: Option<String>,
    },
    Preempted {
        at: Millis,
        container: Arc<Container>,
        queue: Name,
    },
}
