//! A checksum of the whole store, written with every change, so that a new leader notices a missing write.
//!
//! Before 3.9.3, a ZooKeeper follower that loses its leader can leave a committed transaction out of its log
//! (ZOOKEEPER-4712). After a restart it serves without that one, and with all later ones.

use std::collections::HashMap;

use sha1::{Digest, Sha1};

/// The key of the record that holds it.
pub const CHECKSUM: &str = "checksum";

/// The keys that exist, each with a digest of its value.
#[derive(Default)]
pub struct Digests {
    by_key: HashMap<String, u64>,
    combined: u64,
}

impl Digests {
    /// `None` removes the key. It returns whether the key existed.
    pub fn set(&mut self, key: &str, value: Option<&[u8]>) -> bool {
        let now = value.map(|value| digest(key, value));
        let before = match now {
            Some(digest) => self.by_key.insert(key.to_owned(), digest),
            None => self.by_key.remove(key),
        };
        self.combined ^= before.unwrap_or(0) ^ now.unwrap_or(0);
        before.is_some()
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.by_key.keys()
    }

    pub fn checksum(&self) -> Vec<u8> {
        format!("{:016x}", self.combined).into_bytes()
    }
}

/// Empty znodes count for nothing, since a Java standby makes such folders too.
fn digest(key: &str, value: &[u8]) -> u64 {
    if value.is_empty() || key == CHECKSUM {
        return 0;
    }
    let hash = Sha1::new().chain_update(key).chain_update([0]).chain_update(value).finalize();
    hash[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(writes: &[(&str, Option<&str>)]) -> Vec<u8> {
        let mut digests = Digests::default();
        for (key, value) in writes {
            digests.set(key, value.map(str::as_bytes));
        }
        digests.checksum()
    }

    #[test]
    fn it_depends_on_what_is_stored_and_not_on_how_that_came_about() {
        let long_way =
            [("b", Some("old")), ("c", Some("3")), ("a", Some("1")), ("b", Some("2")), ("c", None)];
        let beside = [("a", Some("1")), ("b", Some("2")), ("/folder", Some("")), (CHECKSUM, Some("0"))];
        assert_eq!(after(&long_way), after(&beside));
    }

    #[test]
    fn a_missing_creation_change_or_deletion_shows() {
        let writes = [("a", Some("1")), ("b", Some("1")), ("c", Some("1")), ("b", Some("2")), ("a", None)];
        for missing in 2..writes.len() {
            let rest = [&writes[..missing], &writes[missing + 1..]].concat();
            assert_ne!(after(&rest), after(&writes), "{:?}", writes[missing]);
        }
    }

    /// From `printf 'key\0value' | sha1sum`.
    #[test]
    fn later_releases_must_compute_the_same() {
        assert_eq!(after(&[("key", Some("value"))]), b"4ea8aca578bb9e96");
    }
}
