//! The master keys that sign tokens, and how they are replaced. Time is handed in, as milliseconds.

use hmac::{Hmac, Mac};
use sha1::Sha1;

use crate::messages::MasterKey;

/// A master key, ready to sign.
#[derive(Clone)]
pub struct Key {
    master: MasterKey,
    keyed: Hmac<Sha1>,
}

impl Key {
    pub fn new(master: MasterKey) -> Self {
        let keyed = Hmac::new_from_slice(&master.bytes).expect("HMAC takes a key of any length");
        Self { master, keyed }
    }

    pub fn random(key_id: i32) -> Self {
        Self::new(MasterKey { key_id, bytes: rand::random::<[u8; 20]>().into() })
    }

    pub fn id(&self) -> i32 {
        self.master.key_id
    }

    /// The secret itself, as nodes receive it.
    pub fn master(&self) -> &MasterKey {
        &self.master
    }

    /// The password of the token with this identifier.
    pub fn sign(&self, identifier: &[u8]) -> Vec<u8> {
        self.keyed.clone().chain_update(identifier).finalize().into_bytes().to_vec()
    }

    pub fn signed(&self, identifier: &[u8], password: &[u8]) -> bool {
        self.keyed.clone().chain_update(identifier).verify_slice(password).is_ok()
    }
}

/// Keys whose tokens are still good.
pub trait Keys {
    fn find(&self, key_id: i32) -> Option<&Key>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RollPolicy {
    /// How often a new key is made.
    pub interval: u64,
    /// How long holders get to learn of the new key before the old one is dropped.
    pub overlap: u64,
}

/// The issuer's side: the key in force and, during an overlap, the one that follows it.
#[derive(Clone)]
pub struct KeyRing {
    current: Key,
    next: Option<Key>,
    rolled_at: u64,
    due: u64,
    rolling: RollPolicy,
}

impl KeyRing {
    pub fn new(rolling: RollPolicy, now: u64) -> Self {
        let due = now.saturating_add(rolling.interval);
        Self { current: Key::random(rand::random()), next: None, rolled_at: now, due, rolling }
    }

    /// The ring whose [keys](Self::keys) and [times](Self::times) these were.
    pub fn restore(
        rolling: RollPolicy,
        current: Key,
        next: Option<Key>,
        (rolled_at, due): (u64, u64),
    ) -> Self {
        Self { current, next, rolled_at, due, rolling }
    }

    /// The key in force, then any that follows it.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        std::iter::once(&self.current).chain(&self.next)
    }

    /// When the newest key was made, and when the next step is due.
    pub fn times(&self) -> (u64, u64) {
        (self.rolled_at, self.due)
    }

    pub fn current(&self) -> &Key {
        &self.current
    }

    /// The key to tell holders about.
    pub fn newest(&self) -> &Key {
        self.next.as_ref().unwrap_or(&self.current)
    }

    /// When `advance` next has work to do.
    pub fn due(&self) -> u64 {
        self.due
    }

    /// Takes at most one step, so that a jump of the clock cannot skip an overlap.
    pub fn advance(&mut self, now: u64) {
        if now < self.due {
            return;
        }
        // A node holds two keys, so a third must also wait until the first one's tokens have been used.
        self.due = now.saturating_add(self.rolling.overlap);
        match self.next.take() {
            Some(next) => {
                self.current = next;
                self.due = self.due.max(self.rolled_at.saturating_add(self.rolling.interval));
            }
            None => {
                self.next = Some(Key::random(self.current.id().wrapping_add(1)));
                self.rolled_at = now;
            }
        }
    }
}

impl Keys for KeyRing {
    fn find(&self, key_id: i32) -> Option<&Key> {
        [&self.current, self.newest()].into_iter().find(|key| key.id() == key_id)
    }
}

/// A node's side: the last two keys that it was given.
#[derive(Clone)]
pub struct NodeKeys {
    newest: Key,
    previous: Option<Key>,
}

impl NodeKeys {
    pub fn new(master: MasterKey) -> Self {
        Self { newest: Key::new(master), previous: None }
    }

    pub fn newest(&self) -> &Key {
        &self.newest
    }

    pub fn learn(&mut self, master: MasterKey) {
        if master.key_id != self.newest.id() {
            self.previous = Some(std::mem::replace(&mut self.newest, Key::new(master)));
        }
    }
}

impl Keys for NodeKeys {
    fn find(&self, key_id: i32) -> Option<&Key> {
        std::iter::once(&self.newest).chain(&self.previous).find(|key| key.id() == key_id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROLLING: RollPolicy = RollPolicy { interval: 1000, overlap: 100 };

    #[test]
    fn a_password_is_hmac_sha1_as_in_rfc_2202() {
        let key = Key::new(MasterKey { key_id: 1, bytes: b"Jefe".into() });
        assert_eq!(key.sign(b"what do ya want for nothing?")[..6], [0xef, 0xfc, 0xdf, 0x6a, 0xe5, 0xeb]);
    }

    #[test]
    fn a_new_key_is_announced_before_the_old_one_is_dropped() {
        let mut ring = KeyRing::new(ROLLING, 0);
        let old = ring.current().id();
        ring.advance(999);
        assert_eq!(ring.newest().id(), old);

        ring.advance(1000);
        let new = ring.newest().id();
        assert_ne!(new, old);
        assert_eq!(ring.current().id(), old);
        assert!(ring.find(old).is_some() && ring.find(new).is_some());

        ring.advance(1100);
        assert_eq!(ring.current().id(), new);
        assert!(ring.find(old).is_none());
        assert_eq!(ring.due(), 2000);
    }

    #[test]
    fn a_jump_of_the_clock_still_leaves_a_whole_overlap() {
        let mut ring = KeyRing::new(ROLLING, 0);
        let old = ring.current().id();
        ring.advance(50_000);
        ring.advance(50_099);
        assert_eq!(ring.current().id(), old);
    }

    #[test]
    fn a_short_interval_does_not_push_out_a_key_that_has_just_signed() {
        let mut ring = KeyRing::new(RollPolicy { interval: 10, overlap: 100 }, 0);
        ring.advance(10);
        ring.advance(110);
        assert_eq!((ring.newest().id(), ring.due()), (ring.current().id(), 210));
    }

    #[test]
    fn a_node_keeps_its_last_two_keys_however_often_it_hears_them() {
        let master = |id| Key::random(id).master().clone();
        let mut keys = NodeKeys::new(master(1));
        for id in [2, 3, 3] {
            keys.learn(master(id));
        }
        assert_eq!([1, 2, 3].map(|id| keys.find(id).is_some()), [false, true, true]);
    }
}
