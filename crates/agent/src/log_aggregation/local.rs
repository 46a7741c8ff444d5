//! An application's logs on this node's disks. Every call blocks.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use heddle_files::FileStatus;
use heddle_files::logs::LocalLog;
use heddle_policy::{AppId, ContainerId};
use procfs::process::{FDTarget, all_processes};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::io::Errno;

use crate::account::UnixAccount;
use crate::folders::{children, with_path};
use crate::layout::Layout;

fn describe(path: PathBuf) -> Option<LocalLog> {
    let status = FileStatus::from(&path.symlink_metadata().ok().filter(fs::Metadata::is_file)?);
    let name = path.file_name()?.to_string_lossy().into_owned();
    Some(LocalLog { path, name, bytes: status.length, modified: status.modified_ms.max(0) as u64 })
}

/// Gives the owner back the `access` that a container has taken away. False if the file is another account's.
fn make_readable(path: &Path, access: Access) -> bool {
    if accessat(CWD, path, access, AtFlags::EACCESS) != Err(Errno::ACCESS) {
        return true;
    }
    let for_owner =
        |facts: fs::Metadata| Permissions::from_mode(facts.permissions().mode() | access.bits() << 6);
    path.metadata()
        .and_then(|facts| fs::set_permissions(path, for_owner(facts)))
        .inspect_err(|_| tracing::warn!(?path, "not uploaded, since the container's account may not read it"))
        .is_ok()
}

/// Plain files that the account owns or can read, in order of name. A disk that fails is an error, so that its logs stay.
pub fn list(
    layout: &Layout,
    app: AppId,
    account: &UnixAccount,
) -> io::Result<BTreeMap<ContainerId, Vec<LocalLog>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for app_dir in layout.app_log_dirs(app) {
        let entries = match fs::read_dir(&app_dir) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => continue,
            entries => {
                entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(with_path(&app_dir))?
            }
        };
        for entry in entries {
            let Ok(container) = entry.file_name().to_string_lossy().parse() else { continue };
            let folder = entry.path();
            let logs = account.run_as(|| {
                make_readable(&folder, Access::READ_OK | Access::EXEC_OK);
                let is_readable = |log: &LocalLog| make_readable(&log.path, Access::READ_OK);
                Ok(children(&folder).filter_map(describe).filter(is_readable).collect::<Vec<_>>())
            })?;
            all.entry(container).or_default().extend(logs);
        }
    }
    all.values_mut().for_each(|logs| logs.sort_by(|a, b| a.name.cmp(&b.name)));
    Ok(all)
}

/// Removes uploaded logs, unless one has changed since or a process still has it open.
pub fn remove_finished<'a>(logs: impl Iterator<Item = &'a LocalLog>, account: &UnixAccount) {
    let descriptors = all_processes().into_iter().flatten().flatten().filter_map(|process| process.fd().ok());
    let targets = descriptors.flatten().flatten().map(|descriptor| descriptor.target);
    let open: HashSet<_> =
        targets.filter_map(|it| if let FDTarget::Path(path) = it { Some(path) } else { None }).collect();
    let is_open = |path: &Path| fs::canonicalize(path).is_ok_and(|real| open.contains(&real));
    for log in logs.filter(|log| !is_open(&log.path) && describe(log.path.clone()).as_ref() == Some(log)) {
        let _ = account.run_as(|| fs::remove_file(&log.path));
    }
}
