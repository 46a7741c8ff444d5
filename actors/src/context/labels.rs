//! The owner of the cluster's node labels.

use std::sync::Arc;

use arc_swap::ArcSwap;
use heddle_policy::lifecycle::labels::Labels;

use crate::mail::Mailbox;
use crate::messages::Command;

pub(crate) struct LabelManager {
    labels: ArcSwap<Labels>,
    allocator: Mailbox<Command>,
}

impl LabelManager {
    pub(crate) fn new(labels: Labels, allocator: Mailbox<Command>) -> Self {
        allocator.send(declaration(&labels));
        Self { labels: ArcSwap::from_pointee(labels), allocator }
    }

    pub(crate) fn get(&self) -> Arc<Labels> {
        self.labels.load_full()
    }

    /// Callers take turns. The allocator hears of a label before any node can read it here.
    pub(crate) fn replace(&self, new: Arc<Labels>) {
        if new.declared != self.labels.load().declared {
            self.allocator.send(declaration(&new));
        }
        self.labels.store(new);
    }
}

fn declaration(labels: &Labels) -> Command {
    Command::DeclareLabels(
        labels.declared.iter().map(|(label, &exclusive)| (label.clone(), exclusive)).collect(),
    )
}
