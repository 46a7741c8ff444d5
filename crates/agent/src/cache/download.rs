//! One download: its turn, its thread, and its files until they are whole.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_blocking;

use super::{Requester, Resource, cancelled, partial};
use crate::folders;
use crate::folders::about;
use crate::host::Host;

/// How many file systems can have all their turns taken at once.
const BUSY_SOURCES: usize = 16;

/// Each file system has turns of its own, so that one that is silent holds up no other.
pub struct Turns {
    each: usize,
    by_origin: RefCell<HashMap<String, Weak<Semaphore>>>,
    all: Semaphore,
}

impl Turns {
    pub fn new(each: usize) -> Self {
        Self { each, by_origin: Default::default(), all: Semaphore::new(each * BUSY_SOURCES) }
    }

    fn of(&self, origin: &str) -> Rc<Semaphore> {
        let mut by_origin = self.by_origin.borrow_mut();
        by_origin.retain(|_, turns| turns.strong_count() > 0);
        by_origin.get(origin).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turns = Rc::new(Semaphore::new(self.each));
            by_origin.insert(origin.to_owned(), Rc::downgrade(&turns));
            turns
        })
    }
}

/// Tells a download's thread to stop, once its sender has been dropped.
#[derive(Clone)]
pub struct Cancel(watch::Receiver<()>);

impl Cancel {
    pub fn check(&self) -> io::Result<()> {
        self.0.has_changed().map(drop).map_err(|_| cancelled())
    }

    pub async fn comes(&self) -> io::Error {
        drop(self.0.clone().changed().await);
        cancelled()
    }
}

pub struct Download {
    pub host: Arc<Host>,
    pub resource: Resource,
    pub requester: Requester,
    /// The local folder that it goes under.
    pub root: PathBuf,
}

impl Download {
    /// Fills the folder `entry`, and returns its size. Once `unwanted` is ready, it gives up its turn and its files.
    pub async fn run(
        self,
        entry: &Path,
        turns: &Turns,
        unwanted: impl Future<Output = ()>,
    ) -> io::Result<u64> {
        let (own_turns, arriving) = (turns.of(&self.resource.origin), partial(&self.root));
        let (this, (wanted, cancel)) = (Arc::new(self), watch::channel(()));
        let mut thread = None;
        let work = async {
            let _turn = (own_turns.acquire().await, turns.all.acquire().await);
            folders::remove([entry.to_owned()]).await;
            let (this, arriving, cancel) = (this.clone(), arriving.clone(), Cancel(cancel));
            thread.insert(spawn_blocking(move || this.fetch(&arriving, &cancel))).await
        };
        let fetched = tokio::select! {
            biased;
            () = unwanted => None,
            fetched = work => Some(fetched.unwrap_or_else(|cause| Err(io::Error::other(cause)))),
        };
        let Some(fetched) = fetched else {
            drop(wanted);
            if let Some(thread) = thread {
                drop(thread.await);
            }
            folders::remove([arriving]).await;
            return Err(cancelled());
        };
        let placed = fetched.and_then(|bytes| this.place(&arriving, entry).map(|()| bytes));
        folders::remove([arriving]).await;
        placed
    }

    /// Nobody else may look into the folder until it is whole.
    fn fetch(&self, into: &Path, cancel: &Cancel) -> io::Result<u64> {
        let parent = into.parent().unwrap_or(into);
        fs::create_dir_all(parent)
            .and_then(|()| DirBuilder::new().mode(0o700).create(into))
            .map_err(about(into))?;
        self.resource.fetch(&self.requester, &self.host.settings, into, cancel)
    }

    fn place(&self, arrived: &Path, entry: &Path) -> io::Result<()> {
        let parent = entry.parent().unwrap_or(entry);
        fs::create_dir_all(parent).map_err(about(parent))?;
        if self.resource.is_public() {
            fs::rename(arrived, entry)?;
            fs::set_permissions(entry, Permissions::from_mode(0o755))
        } else {
            // Other users' containers may share the account, and must not find the entry by looking.
            fs::set_permissions(parent, Permissions::from_mode(0o711))?;
            fs::rename(arrived, entry)?;
            folders::reserve_for(&self.requester.account, entry)
        }
    }
}
