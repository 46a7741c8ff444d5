//! Keeps the ResourceManager's master keys: restores them from the store, and replaces them when they are due.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use heddle_actors::clock::Clock;
use heddle_actors::cluster::NEVER;
use heddle_conf::ServerSettings;
use heddle_policy::Millis;
use heddle_security::master_keys::MasterKeys;
use heddle_store::{Entry, KEY_PURPOSES, SavedKeys, SavedRing, Store};
use heddle_wire::keys::{Key, KeyRing, RollPolicy};
use heddle_wire::messages as pb;

const KEY_CHECK: Duration = Duration::from_millis(250);

pub struct Issuer(ArcSwap<MasterKeys>);

impl Issuer {
    /// Keys that were `saved` stay in force, so running AMs keep their tokens.
    pub fn new(settings: &ServerSettings, saved: &SavedKeys, now: Millis) -> Self {
        let ring = |purpose: &str, interval, expiry: Millis| {
            // Whoever has not expired by the end of the overlap has been in touch, and has the new key.
            let rolling = RollPolicy { interval, overlap: expiry.saturating_add(expiry / 2) };
            let restored = saved.get(purpose).and_then(|SavedRing { keys, rolled_at, due }| {
                let mut keys =
                    keys.iter().cloned().map(|(key_id, bytes)| Key::new(pb::MasterKey { key_id, bytes }));
                let (current, next) = (keys.next()?, keys.next());
                // Nobody was told of the next key while the server was down.
                let due = match *due {
                    _ if next.is_some() => now.saturating_add(rolling.overlap),
                    NEVER => now.saturating_add(interval),
                    due => due,
                };
                Some(KeyRing::restore(rolling, current, next, (*rolled_at, due)))
            });
            restored.unwrap_or_else(|| KeyRing::new(rolling, now))
        };
        let [container, node, master, attempt] = KEY_PURPOSES;
        Self(ArcSwap::from_pointee(MasterKeys {
            container: ring(container, settings.container_key_rolling, settings.lifecycle.node_expiry),
            node: ring(node, settings.node_key_rolling, settings.lifecycle.node_expiry),
            master: ring(master, settings.am_key_rolling, settings.lifecycle.am_expiry),
            attempt: ring(attempt, NEVER, 0),
        }))
    }

    pub fn master_keys(&self) -> Guard<Arc<MasterKeys>> {
        self.0.load()
    }

    /// What the store must hold before any of these keys signs.
    pub fn saved(&self) -> SavedKeys {
        saved(&self.master_keys())
    }

    /// A key signs nothing until it is on disk.
    pub async fn roll_keys(&self, clock: &Clock, store: Option<&Store>) {
        loop {
            tokio::time::sleep(KEY_CHECK).await;
            let (mut rings, now) = (MasterKeys::clone(&self.master_keys()), clock.now());
            if [&rings.container, &rings.node, &rings.master].iter().all(|ring| ring.due() > now) {
                continue;
            }
            for ring in [&mut rings.container, &mut rings.node, &mut rings.master] {
                ring.advance(now);
            }
            if let Some(store) = store {
                store.put(Entry::Keys(saved(&rings)));
                if store.flush().await.is_err() {
                    continue;
                }
            }
            self.0.store(Arc::new(rings));
        }
    }
}

fn saved(rings: &MasterKeys) -> SavedKeys {
    let save = |ring: &KeyRing| {
        let (keys, (rolled_at, due)) =
            (ring.keys().map(|key| (key.id(), key.master().bytes.clone())), ring.times());
        SavedRing { keys: keys.collect(), rolled_at, due }
    };
    let rings = [&rings.container, &rings.node, &rings.master, &rings.attempt];
    KEY_PURPOSES.map(String::from).into_iter().zip(rings.map(save)).collect()
}
