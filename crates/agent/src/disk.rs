//! How much room a disk has, and who has been taking it. Every call blocks.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::folders::children;

/// A file that has not been written for this long is not what is filling the disk.
const RECENT: Duration = Duration::from_secs(60);
const MAX_RESERVE: u64 = 1 << 30;
const MAX_NEGLIGIBLE: u64 = 64 << 20;
/// The entries of one folder that are looked at.
const MAX_ENTRIES: usize = 1_000_000;

#[derive(Clone, Debug)]
pub struct Disk {
    /// One of the agent's folders on it.
    pub folder: PathBuf,
    pub device: u64,
    pub free: u64,
    /// The room that is kept for the agent's state, and for whatever else shares the disk.
    pub reserve: u64,
}

impl Disk {
    pub fn under(folder: &Path, reserve: Option<u64>) -> io::Result<Self> {
        let space = rustix::fs::statvfs(folder)?;
        let bytes = |blocks: u64| blocks.saturating_mul(space.f_frsize);
        Ok(Self {
            folder: folder.to_owned(),
            device: fs::metadata(folder)?.dev(),
            free: bytes(space.f_bavail),
            reserve: reserve.unwrap_or(MAX_RESERVE.min(bytes(space.f_blocks) / 20)),
        })
    }

    pub fn is_low(&self) -> bool {
        self.free < self.reserve
    }

    /// A container that has written less than this is never paused.
    pub fn negligible_bytes(&self) -> u64 {
        MAX_NEGLIGIBLE.min(self.reserve / 2)
    }

    /// The bytes on this disk of the files under `folders` that were written lately. Links are not followed.
    pub fn written_recently(&self, folders: impl IntoIterator<Item = PathBuf>) -> u64 {
        let is_fresh =
            |file: &Metadata| file.modified().is_ok_and(|time| time.elapsed().unwrap_or_default() < RECENT);
        let (mut bytes, mut pending) = (0, Vec::from_iter(folders));
        for _ in 0..MAX_ENTRIES {
            let Some(path) = pending.pop() else { break };
            let Some(found) = path.symlink_metadata().ok().filter(|it| it.dev() == self.device) else {
                continue;
            };
            if is_fresh(&found) {
                bytes += found.blocks() * 512;
            }
            if found.is_dir() {
                pending.extend(children(&path).take(MAX_ENTRIES.saturating_sub(pending.len())));
            }
        }
        bytes
    }
}
