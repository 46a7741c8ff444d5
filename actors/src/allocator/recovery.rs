//! Rebuilding the scheduler's state after a restart: apps from the store, and containers from the nodes.

use std::sync::Arc;

use heddle_policy::Name;
use heddle_policy::container::{Container, Generation};
use heddle_policy::leaf_calls::AttemptStart;
use heddle_policy::request::{Readmission, Refusal};

use super::state::AllocatorState;
use crate::messages::{Cause, ToNode};
use crate::queue;

impl AllocatorState {
    pub(crate) async fn readmit(&mut self, readmission: Readmission) -> Result<Name, Refusal> {
        let Readmission { admission, attempt, started, arrival, avoid, has_am } = readmission;
        let (leaf, app) = self.scheduler.readmit(&admission, self.now)?;
        self.recompute().await;
        self.change(leaf, queue::Enter { app, runnable: false }).await;
        let (app_table, tree) = (&mut self.scheduler.app_table, &mut self.scheduler.tree);
        let runnable = match has_am {
            true => app_table.resume_attempt(tree, attempt, started),
            false => app_table.set_attempt(tree, attempt.app, Some(attempt), started),
        };
        self.attempts_started = self.attempts_started.max(arrival);
        let start = AttemptStart { attempt, started, arrival, has_am, runnable, avoid };
        self.change(leaf, queue::StartAttempt { start }).await;
        Ok(self.scheduler.tree[leaf].path.clone())
    }

    pub(crate) async fn adopt(&mut self, generation: Generation, recovered: Vec<(Arc<Container>, bool)>) {
        let Some(partition) = self.scheduler.nodes.get(generation).map(|node| node.partition) else { return };
        let mut strays = Vec::new();
        for (mut container, is_labelled) in recovered {
            let id = container.id;
            if is_labelled {
                Arc::make_mut(&mut container).origin.partition = partition;
            }
            let is_taken = match self.scheduler.leaf_of(id.app()) {
                Some(leaf) => self.change(leaf, queue::Adopt { container, partition }).await,
                None => false,
            };
            strays.extend((!is_taken).then_some(id));
        }
        if !strays.is_empty() {
            self.tell_node(generation, ToNode::Ended { containers: strays, cause: Cause::AttemptEnded });
        }
    }

    pub(crate) async fn set_recovering(&mut self, is_recovering: bool) {
        self.scheduler.set_recovering(is_recovering);
        self.recompute().await;
        for leaf in self.running_leaves() {
            self.place_waiting(leaf).await;
        }
    }
}
