//! A value that follows the files that it was read from.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use arc_swap::ArcSwap;

const POLL: Duration = Duration::from_millis(500);

pub struct Watched<T>(ArcSwap<T>);

/// The time of the last change covers permissions too.
fn stamps(files: &[PathBuf]) -> Vec<Option<(u64, u64, i64, i64)>> {
    let stamp = |facts: fs::Metadata| (facts.ino(), facts.len(), facts.ctime(), facts.ctime_nsec());
    files.iter().map(|file| fs::metadata(file).ok().map(stamp)).collect()
}

impl<T: Send + Sync + 'static> Watched<T> {
    /// A change counts once two polls agree on it, so that a half-written file is not read. One that
    /// cannot be read is logged, and changes nothing.
    pub fn start(
        files: Vec<PathBuf>,
        read: impl Fn() -> io::Result<T> + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let mut in_force = stamps(&files);
        let watched = Arc::new(Self(ArcSwap::from_pointee(read()?)));
        let (weak, mut previous) = (Arc::downgrade(&watched), in_force.clone());
        thread::Builder::new().name("watch".into()).spawn(move || {
            while let Some(watched) = weak.upgrade() {
                let latest = stamps(&files);
                if latest == previous && latest != in_force {
                    in_force.clone_from(&latest);
                    match read().map(|value| watched.0.store(Arc::new(value))) {
                        Ok(()) => tracing::info!("{} was read again", files[0].display()),
                        Err(cause) => tracing::error!("the earlier contents stay in force: {cause}"),
                    }
                }
                previous = latest;
                thread::sleep(POLL);
            }
        })?;
        Ok(watched)
    }

    pub fn load(&self) -> arc_swap::Guard<Arc<T>> {
        self.0.load()
    }
}
