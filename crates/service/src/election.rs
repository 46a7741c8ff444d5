//! What an edge may read of the election without a proof of authorization.

use std::sync::Arc;

use heddle_conf::HaPeer;
use heddle_store::zookeeper::Elector;

pub struct ElectionReader(Arc<Elector>);

impl ElectionReader {
    pub fn new(elector: Arc<Elector>) -> Self {
        Self(elector)
    }

    /// Whether this server reaches ZooKeeper.
    pub fn is_connected(&self) -> bool {
        self.0.state().is_connected
    }

    /// The leader, if that is another server.
    pub fn leader(&self) -> Option<&HaPeer> {
        self.0.leader()
    }

    pub fn others(&self) -> impl Iterator<Item = &HaPeer> {
        self.0.others()
    }
}
