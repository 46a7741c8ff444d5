//! Gives back the room that an ended container's logs have taken from a disk that they filled.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::OFlags;
use tokio::task::spawn_blocking;

use crate::container::Container;
use crate::disk::Disk;
use crate::folders::children;
use crate::node_manager::NodeManager;

/// Of each end of a file.
const KEPT_BYTES: u64 = 256 << 10;

/// Logs are kept for hours, and the node would be too full to work for as long. Returns a note if any were cut.
pub async fn cut_logs(node: &NodeManager, container: &Container) -> Option<String> {
    let (context, id, is_paused) = (node.context.clone(), container.id, container.is_paused.get());
    let account = context.apps.get(&id.app())?.account.clone();
    let cut = move || {
        let has_filled = |folder: &Path| {
            let Ok(disk) = Disk::under(folder, context.settings.disk_reserve) else { return false };
            disk.is_low() && (is_paused || disk.written_recently([folder.to_owned()]) > disk.reserve)
        };
        let folders = context.layout.container_log_dirs(id).filter(|folder| has_filled(folder));
        let open = |path: &Path| account.open_with(path, OFlags::RDWR | OFlags::NOFOLLOW | OFlags::NONBLOCK);
        folders
            .flat_map(|folder| children(&folder))
            .filter_map(|path| cut_middle(&open(&path).ok()?).ok())
            .sum()
    };
    let bytes: u64 = spawn_blocking(cut).await.ok()?;
    (bytes > 0)
        .then(|| format!("\nIts logs had filled the disk, so {bytes} bytes were cut from their middle."))
}

/// Returns how many bytes were cut.
fn cut_middle(file: &File) -> io::Result<u64> {
    let length = file.metadata()?.len();
    if length <= 4 * KEPT_BYTES {
        return Ok(0);
    }
    let (mut tail, cut) = (vec![0; KEPT_BYTES as usize], length - 2 * KEPT_BYTES);
    file.read_exact_at(&mut tail, length - KEPT_BYTES)?;
    file.set_len(KEPT_BYTES)?;
    let note = format!("\n[{cut} bytes were cut here, as the disk was full]\n");
    file.write_all_at(&[note.as_bytes(), &tail].concat(), KEPT_BYTES).map(|()| cut)
}
