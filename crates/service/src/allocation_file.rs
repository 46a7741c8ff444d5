//! Reloads Fair's allocation file when it changes.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::refresh::Author;
use crate::service::Service;

const POLL: Duration = Duration::from_secs(1);

/// `None` while the file is missing or empty, as it may be for a moment while an editor saves it.
fn stamp(file: &Path) -> Option<(SystemTime, u64)> {
    let facts = fs::metadata(file).ok().filter(|facts| facts.len() > 0)?;
    Some((facts.modified().ok()?, facts.len()))
}

/// A change counts once two polls agree on it, so that a half-written file is not read.
pub fn watch_allocation_file(service: Arc<Service>) -> impl Future<Output = ()> {
    let look = |service: &Service| service.loaded().allocation_file.as_deref().and_then(stamp);
    let mut read = look(&service);
    async move {
        let mut previous = read;
        loop {
            tokio::time::sleep(POLL).await;
            let latest = look(&service);
            if latest.is_some() && latest == previous && latest != read {
                read = latest;
                // A refusal is logged and announced there, and leaves the queues as they are.
                let _ = service.reload(Author { user: None, how: "refresh" }).await;
            }
            previous = latest;
        }
    }
}
