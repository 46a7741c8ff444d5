//! Choosing the agent's folders, and keeping other agents out of them.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::thread;
use std::time::Duration;

use heddle_conf::AgentSettings;
use rustix::fs::{FlockOperation, Mode, flock};
use rustix::io::Errno;
use rustix::process::geteuid;
use sha1::{Digest, Sha1};

use crate::account::UnixAccount;
use crate::folders::{try_writing, with_path};
use crate::layout::Layout;
use crate::state_store::NmStateStore;

const STATE: &str = "heddle-agent";

pub struct AgentDirs {
    pub layout: Layout,
    pub state_store: NmStateStore,
    /// They hold for as long as these stay open.
    pub locks: Vec<File>,
}

impl AgentDirs {
    /// Folders that are not configured go under `data`, or else under `hadoop.tmp.dir`.
    pub fn open(settings: &AgentSettings, data: Option<&Path>) -> io::Result<Self> {
        // Containers must be able to read the cache, whatever mask the agent was started with.
        rustix::process::umask(Mode::from_raw_mode(0o022));
        let shared = settings.users.shared.as_ref().map(|name| UnixAccount::of(name, &settings.users));
        let shared =
            shared.transpose().map_err(|why| io::Error::other(format!("cannot run containers: {why}")))?;
        let can_enter = |folder: &Path| {
            let fault = shared.as_ref().and_then(|it| it.run_as(|| fs::metadata(folder.join("."))).err());
            fault.is_none_or(|fault| fault.kind() != ErrorKind::PermissionDenied)
        };

        let mut base = path::absolute(data.unwrap_or(&settings.tmp_dir))?;
        let needs_base = settings.local_dirs.is_empty() || settings.log_dirs.is_empty();
        if needs_base && data.is_some() && fs::create_dir_all(&base).is_ok() && !can_enter(&base) {
            let open = settings.tmp_dir.join(format!(
                "heddle-{:.12}",
                format!("{:x}", Sha1::digest(base.as_os_str().as_encoded_bytes()))
            ));
            tracing::warn!(
                "containers cannot enter {}, so their folders go under {}",
                base.display(),
                open.display()
            );
            base = open;
        }
        if needs_base && base.starts_with(&settings.tmp_dir) {
            require_own(&settings.tmp_dir).map_err(with_path(&settings.tmp_dir))?;
        }
        let or_default = |folders: &[PathBuf], name| match folders {
            [] => Ok(vec![path::absolute(base.join(name))?]),
            folders => folders.iter().map(path::absolute).collect::<io::Result<Vec<_>>>(),
        };
        let layout = Layout {
            local_dirs: or_default(&settings.local_dirs, "nm-local-dir")?,
            log_dirs: or_default(&settings.log_dirs, "logs/userlogs")?,
        };

        // A folder that cannot be made is a bad disk, which the health check reports.
        let is_made = |folder: &&PathBuf| fs::create_dir_all(folder).is_ok();
        if let Some(closed) =
            layout.local_dirs.iter().chain(&layout.log_dirs).filter(is_made).find(|it| !can_enter(it))
        {
            let user = settings.users.shared.as_deref().unwrap_or_default();
            let why = format!(
                "{user}, who runs the containers, cannot enter it; open it and its parents with chmod o+x"
            );
            return Err(with_path(closed)(io::Error::other(why)));
        }

        let state =
            settings.state_dir.as_deref().or(data).unwrap_or_else(|| disk_for_state(&layout.local_dirs));
        fs::create_dir_all(state).map_err(with_path(state))?;
        let state = path::absolute(state.join(STATE))?;
        let mut disks: Vec<_> = layout.local_dirs.iter().collect();
        disks.sort();
        disks.dedup();
        let mut locks = Vec::new();
        for disk in disks {
            match lock(disk) {
                Err(taken) if taken.kind() == ErrorKind::WouldBlock => return Err(with_path(disk)(taken)),
                locked => locks.extend(locked.ok()),
            }
        }
        let state_store = NmStateStore::open(&state)?;
        locks.push(lock(&state).map_err(with_path(&state))?);
        state_store.drop_stray_launches();
        Ok(Self { layout, state_store, locks })
    }
}

/// The working disk that had the state last, or else the first. So a disk that fails or returns moves nothing.
fn disk_for_state(disks: &[PathBuf]) -> &Path {
    let works =
        |disk: &&PathBuf| try_writing(disk).err().is_none_or(|it| it.kind() == ErrorKind::StorageFull);
    let last_used = |disk: &&PathBuf| fs::metadata(disk.join(STATE)).and_then(|state| state.modified()).ok();
    disks.iter().filter(works).rev().max_by_key(last_used).unwrap_or(&disks[0])
}

/// Anyone can make a folder in `/tmp` ahead of the agent, and could then swap the scripts that it runs.
fn require_own(folder: &Path) -> io::Result<()> {
    const WORLD_WRITES: u32 = 0o002;
    if fs::create_dir_all(folder).is_err() {
        return Ok(());
    }
    let is_in_shared_folder =
        fs::metadata(folder.join("..")).is_ok_and(|above| above.mode() & WORLD_WRITES != 0);
    let found = folder.symlink_metadata()?;
    if (is_in_shared_folder || found.is_symlink()) && ![0, geteuid().as_raw()].contains(&found.uid()) {
        return Err(io::Error::other("it belongs to another user; name another folder in hadoop.tmp.dir"));
    }
    Ok(())
}

/// It tries for a moment, since a keeper holds the lock while it looks for an agent.
fn lock(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    for _ in 0..50 {
        match flock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => thread::sleep(Duration::from_millis(20)),
            locked => return Ok(locked.map(|()| file)?),
        }
    }
    Err(io::Error::new(ErrorKind::WouldBlock, "another agent uses it; give each its own --data"))
}
