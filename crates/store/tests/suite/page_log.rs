//! Container pages on a real disk, where most versions are only in the log.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use heddle_store::disk::DiskStore;
use heddle_store::{Backend, Batch};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

fn stored(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    DiskStore::open(folder).unwrap().load().unwrap().into_iter().collect()
}

fn page(number: u32, text: &str) -> Batch {
    [(format!("containers-{number}"), Some(text.into()))].into()
}

#[test]
fn every_commit_is_there_after_a_restart_however_often_the_log_has_filled() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(1));
    let mut expected = BTreeMap::new();
    for run in 0..4_u8 {
        let mut store = DiskStore::open(folder.path()).unwrap();
        for _ in 0..40 {
            let mut record = || {
                let key = format!(
                    "{}-{}",
                    ["containers", "nodes"][usize::from(random.random_bool(0.2))],
                    random.random_range(0..20)
                );
                (
                    key,
                    random.random_bool(0.8).then(|| {
                        vec![random.random(); random.random_range(0..100_000 * usize::from(run) + 1)]
                    }),
                )
            };
            let batch: Batch = [record(), record()].into();
            store.commit(&batch).unwrap();
            for (key, value) in batch {
                match value {
                    Some(value) => expected.insert(key, value),
                    None => expected.remove(&key),
                };
            }
        }
        drop(store);
        assert!(stored(folder.path()) == expected, "after run {run}");
    }
    assert!(fs::metadata(folder.path().join("store/containers.log")).unwrap().len() <= 4 << 20);
}

#[test]
fn a_torn_append_loses_only_itself_and_what_follows_it_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, log) =
        (DiskStore::open(folder.path()).unwrap(), folder.path().join("store/containers.log"));
    for text in ["first", "second", "torn"] {
        store.commit(&page(1, text)).unwrap();
    }
    drop(store);
    let whole = fs::read(&log).unwrap();
    for cut in 1..20 {
        fs::write(&log, &whole[..whole.len() - cut]).unwrap();
        assert_eq!(stored(folder.path())["containers-1"], b"second");
    }

    let mut store = DiskStore::open(folder.path()).unwrap();
    store.commit(&page(2, "later")).unwrap();
    store.commit(&page(2, "latest")).unwrap();
    drop(store);
    assert_eq!(stored(folder.path()).into_values().collect::<Vec<_>>(), [b"second", b"latest"]);
}
