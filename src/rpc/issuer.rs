//! The ResourceManager's master keys, and the tokens that it signs with them.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use heddle_actors::clock::Clock;
use heddle_actors::cluster::{AppDetails, AppRecord, NEVER};
use heddle_policy::container::Container;
use heddle_policy::{AttemptId, Millis, NodeId, Partition};
use heddle_wire::keys::{Key, KeyRing, Rolling};
use heddle_wire::tokens::Identifier;
use heddle_wire::{Message, messages as pb};

use super::Edge;
use super::convert::{Wired, put_node, put_size};
use crate::config::ServerSettings;
use crate::security::passes;
use crate::store::{Entry, SavedKeys, SavedRing, Store};

/// The rings' names in the store.
const PURPOSES: [&str; 4] = ["container", "node", "master", "attempt"];
const KEY_CHECK: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Rings {
    pub container: KeyRing,
    pub node: KeyRing,
    pub master: KeyRing,
    /// For the JSON API, which has no way to hand out a new token. It is never replaced.
    pub attempt: KeyRing,
}

pub struct Issuer(ArcSwap<Rings>);

impl Issuer {
    /// Keys that were `saved` stay in force, so running AMs keep their tokens.
    pub fn new(settings: &ServerSettings, saved: &SavedKeys, now: Millis) -> Self {
        let ring = |purpose: &str, interval, expiry: Millis| {
            // Whoever has not expired by the end of the overlap has been in touch, and has the new key.
            let rolling = Rolling { interval, overlap: expiry.saturating_add(expiry / 2) };
            let restored = saved.get(purpose).and_then(|SavedRing { keys, rolled_at, due }| {
                let mut keys =
                    keys.iter().cloned().map(|(key_id, bytes)| Key::new(pb::MasterKey { key_id, bytes }));
                let (current, next) = (keys.next()?, keys.next());
                // Nobody was told of the next key while the server was down.
                let due = if next.is_some() { now.saturating_add(rolling.overlap) } else { *due };
                Some(KeyRing::restore(rolling, current, next, (*rolled_at, due)))
            });
            restored.unwrap_or_else(|| KeyRing::new(rolling, now))
        };
        let [container, node, master, attempt] = PURPOSES;
        Self(ArcSwap::from_pointee(Rings {
            container: ring(container, settings.container_key_rolling, settings.life.node_expiry),
            node: ring(node, settings.node_key_rolling, settings.life.node_expiry),
            master: ring(master, settings.am_key_rolling, settings.life.am_expiry),
            attempt: ring(attempt, NEVER, 0),
        }))
    }

    pub fn rings(&self) -> Guard<Arc<Rings>> {
        self.0.load()
    }

    /// A key signs nothing until it is on disk.
    pub async fn roll_keys(&self, clock: &Clock, store: Option<&Store>) {
        loop {
            tokio::time::sleep(KEY_CHECK).await;
            let (mut rings, now) = (Rings::clone(&self.rings()), clock.now());
            if [&rings.container, &rings.node, &rings.master].iter().all(|ring| ring.due() > now) {
                continue;
            }
            for ring in [&mut rings.container, &mut rings.node, &mut rings.master] {
                ring.advance(now);
            }
            if let Some(store) = store {
                store.put(Entry::Keys(rings.saved()));
                if store.flush().await.is_err() {
                    continue;
                }
            }
            self.0.store(Arc::new(rings));
        }
    }
}

impl Rings {
    pub fn saved(&self) -> SavedKeys {
        let save = |ring: &KeyRing| {
            let (keys, (rolled_at, due)) =
                (ring.keys().map(|key| (key.id(), key.master().bytes.clone())), ring.times());
            SavedRing { keys: keys.collect(), rolled_at, due }
        };
        let rings = [&self.container, &self.node, &self.master, &self.attempt];
        PURPOSES.map(String::from).into_iter().zip(rings.map(save)).collect()
    }

    /// An ApplicationMaster's token for the JSON API.
    pub fn attempt_token(&self, attempt: AttemptId, app: &AppRecord) -> String {
        passes::attempt_token(self.attempt.current(), attempt, app)
    }

    /// The AM fills in the service, and a replacement displaces the old token only if it has none.
    pub fn master_token(&self, attempt: AttemptId) -> pb::Token {
        let identifier = pb::AmRmTokenIdentifier { app_attempt_id: attempt.to_wire(), ..Default::default() };
        identifier.issue(self.master.newest(), String::new())
    }

    pub fn node_token(&self, attempt: AttemptId, node: &NodeId, user: &str) -> pb::Token {
        let identifier = pb::NmTokenIdentifier {
            app_attempt_id: attempt.to_wire(),
            node_id: put_node(node),
            app_submitter: user.to_owned(),
            key_id: 0,
        };
        identifier.issue(self.node.current(), node.to_string())
    }
}

impl Edge {
    /// A container with the token that lets its application start it, until `expires` on the wall clock.
    pub(super) fn grant(
        &self,
        container: &Container,
        app: &AppDetails,
        rings: &Rings,
        expires: Millis,
    ) -> pb::Container {
        let (cluster, node) = (self.cluster(), &container.node);
        let (resource, address) = (put_size(container.size, &self.types), node.id.to_string());
        let priority = pb::Priority { priority: container.key.priority };
        let label =
            |partition: Partition| Some(cluster.view().partitions.get(partition.index())?.label.to_string());
        let kind =
            if container.is_am { pb::ContainerType::ApplicationMaster } else { pb::ContainerType::Task };
        let identifier = pb::ContainerTokenIdentifier {
            container_id: container.id.to_wire(),
            nm_host_addr: address.clone(),
            app_submitter: app.owner.user.to_string(),
            resource: resource.clone(),
            expiry_time_stamp: expires.try_into().unwrap_or(i64::MAX),
            master_key_id: 0,
            rm_identifier: cluster.timestamp() as i64,
            priority,
            creation_time: cluster.clock().to_wall(container.granted_at) as i64,
            log_aggregation_context: app
                .log_aggregation
                .as_deref()
                .and_then(|bytes| Message::decode(bytes).ok()),
            node_label_expression: Some(container.origin.partition)
                .filter(|&at| at != Partition::DEFAULT)
                .and_then(label),
            container_type: kind.into(),
            version: container.version as i32,
            allocation_request_id: container.key.request_id,
            submitter_is_proved: app.is_owner_proved.then_some(true),
        };
        pb::Container {
            id: identifier.container_id,
            node_id: put_node(&node.id),
            node_http_address: format!("{}:{}", node.id.host, node.http_port),
            resource,
            priority,
            allocation_request_id: identifier.allocation_request_id,
            version: identifier.version,
            container_token: Some(identifier.issue(rings.container.current(), address)),
        }
    }
}
