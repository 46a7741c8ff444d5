//! Nodes arriving, reporting, changing and leaving.

use heddle_policy::container::Generation;
use heddle_policy::{ContainerId, Partition};

use super::state::State;
use super::{NodeCommand, ToNode};
use crate::queue;
use crate::tap::Tapped;

impl State {
    pub async fn on_node(&mut self, generation: Generation, command: NodeCommand) {
        match command {
            NodeCommand::Report { finished, offer } => {
                return self.on_report(generation, finished, offer).await;
            }
            NodeCommand::Silent(is_silent) => return self.set_silent(generation, is_silent),
            NodeCommand::Add { info, total, label, inbox } => {
                self.books.add_node(info, total, &label);
                self.nodes.insert(generation, inbox);
            }
            NodeCommand::Adopt(survivors) => Box::pin(self.adopt(generation, survivors)).await,
            NodeCommand::Remove => Box::pin(self.remove_node(generation)).await,
            NodeCommand::Resize(size) => {
                let changes = self.books.nodes.get(generation).is_some_and(|node| node.size != size);
                if changes && self.books.config().as_capacity().is_some() {
                    Box::pin(self.cancel_reservation(generation)).await;
                }
                self.books.change_node(generation, |node| node.size = size);
            }
            NodeCommand::Relabel(label) => {
                let partition = self.books.partition_for(&label);
                Box::pin(self.repartition(generation, partition)).await;
            }
            NodeCommand::Drain(drains) => {
                if drains {
                    Box::pin(self.clear_promises(generation)).await;
                }
                self.books.change_node(generation, |node| node.is_draining = drains);
            }
        }
        self.tap_node(generation);
        self.publisher.shares_are_stale = true;
    }

    async fn on_report(&mut self, generation: Generation, finished: Vec<ContainerId>, offer: bool) {
        for container in finished {
            self.free(container).await;
        }
        self.freed.clear();
        if offer {
            let started = self.offer_timer.start();
            self.offer_at_heartbeat(generation).await;
            self.offer_timer.stop(started);
            let (granted, reserved) = self.outcome(generation);
            self.tell_node(generation, ToNode::Offered { granted, reserved });
        }
    }

    /// Totals stay as they are, so nothing has to be derived again.
    fn set_silent(&mut self, generation: Generation, is_silent: bool) {
        let Some(node) = self.books.nodes.get_mut(generation) else { return };
        node.is_silent = is_silent;
        let claims: Vec<_> = node.claims.iter().filter(|_| is_silent).map(|claim| claim.id).collect();
        claims.into_iter().for_each(|claim| self.books.withdraw_claim(claim));
        self.books.gangs.hasten();
        self.publisher.changed();
    }

    fn containers_on(&self, generation: Generation) -> Vec<ContainerId> {
        let containers = self.books.nodes.get(generation).into_iter().flat_map(|node| &node.containers);
        containers.map(|container| container.id).collect()
    }

    pub async fn cancel_reservation(&mut self, generation: Generation) {
        let Some(held) = self.books.nodes.get(generation).and_then(|node| node.reservation.as_ref()) else {
            return;
        };
        let (app, node) = (held.id.app(), held.node.clone());
        if let Some(leaf) = self.books.leaf_of(app) {
            self.change(leaf, queue::CancelReservation { app, node }).await;
        }
    }

    /// Drops a node's reservation and claims.
    async fn clear_promises(&mut self, generation: Generation) {
        self.cancel_reservation(generation).await;
        self.books.nodes.get_mut(generation).into_iter().for_each(|node| node.claims.clear());
    }

    async fn remove_node(&mut self, generation: Generation) {
        for container in self.containers_on(generation) {
            self.free(container).await;
        }
        self.freed.clear();
        self.clear_promises(generation).await;
        if let Some(node) = self.books.nodes.get(generation) {
            self.taps.note(self.now, || Tapped::NodeGone(node.info.clone()));
        }
        self.books.remove_node(generation);
        self.nodes.remove(&generation);
    }

    /// What runs on the node moves with it.
    async fn repartition(&mut self, generation: Generation, to: Partition) {
        if self.books.nodes.get(generation).is_none_or(|node| node.partition == to) {
            return;
        }
        self.settle().await;
        self.clear_promises(generation).await;
        for container in self.containers_on(generation) {
            if let Some(leaf) = self.books.leaf_of(container.app()) {
                self.change(leaf, queue::Repartition { container, to }).await;
            }
        }
        self.books.change_node(generation, |node| node.partition = to);
    }
}
