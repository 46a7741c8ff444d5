//! Which entries leave the cache.

#[derive(Clone, Copy, Debug)]
pub struct Entry<K> {
    pub key: K,
    pub bytes: u64,
    pub last_used: u64,
    pub in_use: bool,
    /// Nobody can ask for it again.
    pub is_obsolete: bool,
}

/// Obsolete entries, and then the least recently used until the rest fit. Those in use always stay.
pub fn victims<K>(entries: impl IntoIterator<Item = Entry<K>>, limit: u64) -> Vec<K> {
    let mut entries: Vec<_> = entries.into_iter().collect();
    let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
    entries.retain(|entry| !entry.in_use && (entry.is_obsolete || total > limit));
    entries.sort_by_key(|entry| (!entry.is_obsolete, entry.last_used));
    let must_go = |entry: &Entry<K>| {
        let goes = entry.is_obsolete || total > limit;
        total -= entry.bytes;
        goes
    };
    entries.into_iter().take_while(must_go).map(|entry| entry.key).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(key: char, last_used: u64) -> Entry<char> {
        Entry { key, bytes: 10, last_used, in_use: false, is_obsolete: false }
    }

    #[test]
    fn the_least_recently_used_go_until_the_rest_fit() {
        let entries = [entry('a', 3), entry('b', 1), entry('c', 2)];
        assert_eq!([30, 29, 10].map(|limit| victims(entries, limit)), [vec![], vec!['b'], vec!['b', 'c']]);
    }

    #[test]
    fn what_a_container_uses_stays_however_full_the_cache() {
        assert_eq!(
            victims([Entry { in_use: true, is_obsolete: true, ..entry('a', 1) }, entry('b', 2)], 0),
            ['b']
        );
    }

    #[test]
    fn an_ended_applications_files_go_first_and_even_when_there_is_room() {
        let entries = [entry('a', 1), Entry { is_obsolete: true, ..entry('b', 2) }];
        assert_eq!([100, 10].map(|limit| victims(entries, limit)), [['b'], ['b']]);
    }
}
