//! Nodes arriving, reporting, changing and leaving.

use std::sync::Arc;

use heddle_policy::container::Generation;
use heddle_policy::{ContainerId, Partition};

use super::state::AllocatorState;
use crate::event_stream::SchedulerEvent;
use crate::messages::{NodeCommand, ToNode};
use crate::queue;

impl AllocatorState {
    pub(crate) async fn on_node(&mut self, generation: Generation, command: NodeCommand) {
        match command {
            NodeCommand::Report { finished, offer } => {
                return self.on_report(generation, finished, offer).await;
            }
            NodeCommand::Silent(is_silent) => return self.set_silent(generation, is_silent),
            NodeCommand::Add { info, total, label, inbox } => {
                self.scheduler.add_node(info, total, &label);
                self.nodes.inboxes.insert(generation, inbox);
            }
            NodeCommand::Adopt(recovered) => Box::pin(self.adopt(generation, recovered)).await,
            NodeCommand::Remove => Box::pin(self.remove_node(generation)).await,
            NodeCommand::Resize(size) => {
                let changes = self.scheduler.nodes.get(generation).is_some_and(|node| node.size != size);
                if changes && self.scheduler.config().features().unreserves_on_resize {
                    Box::pin(self.cancel_reservation(generation)).await;
                }
                self.scheduler.change_node(generation, |node| node.size = size);
            }
            NodeCommand::Relabel(label) => {
                let partition = self.scheduler.partition_for(&label);
                Box::pin(self.repartition(generation, partition)).await;
            }
            NodeCommand::HttpPort(port) => {
                self.scheduler.change_node(generation, |node| Arc::make_mut(&mut node.info).http_port = port);
            }
            NodeCommand::Drain(drains) => {
                if drains {
                    Box::pin(self.drop_reservation_and_claims(generation)).await;
                }
                self.scheduler.change_node(generation, |node| node.is_draining = drains);
            }
        }
        self.stream_node(generation);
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
            let calculator = self.scheduler.config().calculator();
            self.tell_node(generation, ToNode::Offered { granted, reserved, calculator });
        }
    }

    /// Totals stay as they are, so nothing has to be derived again.
    fn set_silent(&mut self, generation: Generation, is_silent: bool) {
        let Some(node) = self.scheduler.nodes.get_mut(generation) else { return };
        node.is_silent = is_silent;
        let claims: Vec<_> = node.claims.iter().filter(|_| is_silent).map(|claim| claim.id).collect();
        claims.into_iter().for_each(|claim| self.scheduler.withdraw_claim(claim));
        self.gangs.review_soon();
        self.publisher.changed();
    }

    fn containers_on(&self, generation: Generation) -> Vec<ContainerId> {
        let containers = self.scheduler.nodes.get(generation).into_iter().flat_map(|node| &node.containers);
        containers.map(|container| container.id).collect()
    }

    pub(crate) async fn cancel_reservation(&mut self, generation: Generation) {
        let Some(held) = self.scheduler.nodes.get(generation).and_then(|node| node.reservation.as_ref())
        else {
            return;
        };
        let (app, node) = (held.id.app(), held.node.clone());
        if let Some(leaf) = self.scheduler.leaf_of(app) {
            self.change(leaf, queue::CancelReservation { app, node }).await;
        }
    }

    /// Drops a node's reservation and claims.
    async fn drop_reservation_and_claims(&mut self, generation: Generation) {
        self.cancel_reservation(generation).await;
        self.scheduler.nodes.get_mut(generation).into_iter().for_each(|node| node.claims.clear());
    }

    async fn remove_node(&mut self, generation: Generation) {
        for container in self.containers_on(generation) {
            self.free(container).await;
        }
        self.freed.clear();
        self.drop_reservation_and_claims(generation).await;
        if let Some(node) = self.scheduler.nodes.get(generation) {
            self.event_streams.note(self.now, || SchedulerEvent::NodeGone(node.info.clone()));
        }
        self.scheduler.remove_node(generation);
        self.nodes.inboxes.remove(&generation);
    }

    /// What runs on the node moves with it.
    async fn repartition(&mut self, generation: Generation, to: Partition) {
        if self.scheduler.nodes.get(generation).is_none_or(|node| node.partition == to) {
            return;
        }
        self.recompute().await;
        self.drop_reservation_and_claims(generation).await;
        for container in self.containers_on(generation) {
            if let Some(leaf) = self.scheduler.leaf_of(container.app()) {
                self.change(leaf, queue::Repartition { container, to }).await;
            }
        }
        self.scheduler.change_node(generation, |node| node.partition = to);
    }
}
