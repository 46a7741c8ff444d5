//! The files and archives that containers ask for. Each is fetched once, and shared as its visibility allows.
//!
//! An entry is a folder named by a hash of what was asked for, so the folders are the whole index and a
//! restarted agent reads it back. The agent owns the files: no container can change what another will run.

mod download;
mod eviction;
mod fetch;
mod hdfs;
mod local;
mod requester;
mod source;
mod unpack;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::{fs, io};

use download::{Download, Turns};
pub use fetch::Resource;
use futures_util::FutureExt;
use futures_util::future::{Shared, WeakShared};
use heddle_policy::AppId;
pub use requester::Requester;
use tokio::sync::oneshot;

use crate::folders::children;
use crate::host::Host;
use crate::layout::FILE_CACHE;
use crate::{folders, layout};

const PREFIX: &str = "heddle-";

/// An entry's path from a local folder.
pub type Key = PathBuf;

struct Entry {
    folder: PathBuf,
    bytes: u64,
    last_used: u64,
}

/// The entry's folder, or why there is none. The download goes on while anyone holds this.
type Arrival = oneshot::Receiver<Result<PathBuf, String>>;

pub struct Cache {
    host: Arc<Host>,
    entries: Rc<RefCell<HashMap<Key, Entry>>>,
    /// With whoever began each.
    downloads: RefCell<HashMap<Key, (WeakShared<Arrival>, Requester)>>,
    uses: Cell<u64>,
    turns: Rc<Turns>,
}

/// The one application that may use an entry, if there is one.
fn owner(key: &Key) -> Option<AppId> {
    key.to_str()?.rsplit('-').next()?.parse().ok()
}

fn size_of(folder: &Path) -> u64 {
    let (mut bytes, mut pending) = (0, vec![folder.to_owned()]);
    while let Some(path) = pending.pop() {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => pending.extend(children(&path)),
            found => bytes += found.map_or(0, |found| found.len()),
        }
    }
    bytes
}

/// A place on the disk of `root` for an entry that is still arriving, or is on its way out.
fn partial(root: &Path) -> PathBuf {
    root.join(FILE_CACHE).join(format!("{PREFIX}{:016x}.partial", rand::random::<u64>()))
}

fn cancelled() -> io::Error {
    io::Error::other("no container waits for it any more")
}

impl Cache {
    /// Takes over the entries that an earlier agent left.
    pub fn open(host: Arc<Host>) -> Self {
        let (mut entries, mut rubbish) = (HashMap::new(), Vec::new());
        for root in &host.layout.local_dirs {
            let owners = children(&layout::user_dir(root, "")).chain([root.clone()]);
            let is_ours = |path: &PathBuf| {
                path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
            };
            for folder in owners.flat_map(|owner| children(&owner.join(FILE_CACHE))).filter(is_ours) {
                let key = folder.strip_prefix(root).unwrap_or(&folder).to_owned();
                if folder.extension().is_some() || entries.contains_key(&key) {
                    rubbish.push(folder);
                } else {
                    entries.insert(key, Entry { bytes: size_of(&folder), folder, last_used: 0 });
                }
            }
        }
        actix::spawn(folders::remove(rubbish));
        let (entries, turns) = (Rc::new(RefCell::new(entries)), Rc::new(Turns::new(host.settings.fetchers)));
        Self { host, entries, downloads: Default::default(), uses: Cell::new(0), turns }
    }

    /// The path of a resource's file or folder. If it has to be fetched, it goes under `root`.
    ///
    /// A download stops when every call that waits for it has been dropped.
    pub async fn get(
        &self,
        resource: &Resource,
        requester: &Requester,
        root: &Path,
    ) -> Result<PathBuf, String> {
        let key = requester.key(resource);
        loop {
            self.uses.set(self.uses.get() + 1);
            if let Some(entry) = self.entries.borrow_mut().get_mut(&key) {
                entry.last_used = self.uses.get();
                // A cleaner of temporary folders, or a failed disk, may have taken the files.
                if let Some(path) = Some(entry.folder.join(&resource.name)).filter(|path| path.exists()) {
                    return Ok(path);
                }
            }
            let under_way = self.downloads.borrow().get(&key).and_then(|(arrival, began)| {
                Some((arrival.upgrade().filter(|it| it.peek().is_none())?, requester.has_rights_of(began)))
            });
            let (arrival, is_own) =
                under_way.unwrap_or_else(|| (self.begin(&key, resource, requester, root), true));
            match arrival.await.unwrap_or_else(|_| Err(cancelled().to_string())) {
                Ok(folder) => return Ok(folder.join(&resource.name)),
                Err(cause) if is_own => {
                    return Err(format!("Failed to download resource {}: {cause}", resource.url()));
                }
                // Why another user failed is neither for this one to read, nor sure to hold for it.
                Err(_) => {}
            }
        }
    }

    fn begin(&self, key: &Key, resource: &Resource, requester: &Requester, root: &Path) -> Shared<Arrival> {
        let (mut waiters, arrival) = oneshot::channel();
        let arrival = arrival.shared();
        let mut downloads = self.downloads.borrow_mut();
        downloads.retain(|_, (arrival, _)| arrival.upgrade().is_some());
        downloads.extend(arrival.downgrade().map(|arrival| (key.clone(), (arrival, requester.clone()))));
        let download = Download {
            host: self.host.clone(),
            resource: resource.clone(),
            requester: requester.clone(),
            root: root.to_owned(),
        };
        let (key, folder, last_used) = (key.clone(), root.join(key), self.uses.get());
        let (entries, turns) = (self.entries.clone(), self.turns.clone());
        actix::spawn(async move {
            let outcome = download.run(&folder, &turns, waiters.closed()).await;
            if let Ok(bytes) = outcome {
                entries.borrow_mut().insert(key, Entry { folder: folder.clone(), bytes, last_used });
            }
            drop(waiters.send(outcome.map(|_| folder).map_err(|cause| cause.to_string())));
        });
        arrival
    }

    /// Brings the cache within its size, and drops what only an ended application could use. Says if any went.
    pub fn trim(&self, in_use: &HashSet<Key>, is_running: impl Fn(AppId) -> bool) -> bool {
        let mut entries = self.entries.borrow_mut();
        let candidates = entries.iter().map(|(key, entry)| eviction::Entry {
            key,
            bytes: entry.bytes,
            last_used: entry.last_used,
            in_use: in_use.contains(key),
            is_obsolete: owner(key).is_some_and(|app| !is_running(app)),
        });
        let victims: Vec<Key> =
            eviction::victims(candidates, self.host.settings.cache_bytes).into_iter().cloned().collect();
        for key in &victims {
            let Some(Entry { folder, .. }) = entries.remove(key) else { continue };
            // Its name is free at once, in case it is asked for again.
            let leaving = folder.ancestors().nth(key.components().count()).map(partial);
            let moved = leaving.filter(|leaving| fs::rename(&folder, leaving).is_ok());
            actix::spawn(folders::remove([moved.unwrap_or(folder)]));
        }
        !victims.is_empty()
    }
}
