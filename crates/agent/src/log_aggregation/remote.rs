//! Writes one upload into the remote folder. Every call blocks.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_conf::{LogFormat, UploadSettings};
use heddle_files::logs::{self, FILE_MODE, FOLDER_MODE, LocalLog, ROOT_MODE, Upload};
use heddle_files::{Cancel, FileSystem, Location, Site, User};
use heddle_policy::{AppId, ContainerId, NodeId};
use rustix::fs::OFlags;

use crate::clock::now;
use crate::context::AppOwner;
use crate::folders::with_path;

pub struct RemoteDir<'a> {
    pub settings: &'a UploadSettings,
    pub node: &'a NodeId,
    pub app: AppId,
    pub owner: &'a AppOwner,
    pub user: User,
    pub daemon: User,
}

impl RemoteDir<'_> {
    pub fn upload(&self, containers: &[(ContainerId, Vec<LocalLog>)], cancel: &Cancel) -> io::Result<()> {
        let dir = &self.settings.aggregation.dirs[0];
        let site = Site::load(&self.settings.aggregation.file_systems)?;
        let root = site.resolve(Location::parse(&dir.root))?;
        let upload = || {
            let files = site.open(&root, &self.user, cancel)?;
            self.make_root(&site, &root, &files, cancel)?;
            let folder =
                logs::app_dirs(&root.path, &self.owner.user, &dir.suffix, None, self.app).swap_remove(0);
            // With the container's own rights, a link that it has planted leads nowhere new.
            self.owner.account.run_as(|| {
                make_folders(&*files, &root.path, &folder)?;
                self.write(&*files, &folder, containers)
            })
        };
        upload().map_err(with_path(Path::new(&root.to_string())))
    }

    /// The agent makes it as itself, for all users.
    fn make_root(
        &self,
        site: &Site,
        root: &Location,
        files: &Arc<dyn FileSystem>,
        cancel: &Cancel,
    ) -> io::Result<()> {
        if files.is_object_store() || files.find(&root.path)?.is_some() {
            return Ok(());
        }
        let own = site.open(root, &self.daemon, cancel)?;
        own.make_folder(&root.path, ROOT_MODE)?;
        self.settings.group.as_ref().map_or(Ok(()), |group| own.set_group(&root.path, group))
    }

    fn write(
        &self,
        files: &dyn FileSystem,
        folder: &Path,
        containers: &[(ContainerId, Vec<LocalLog>)],
    ) -> io::Result<()> {
        let Self { settings, node, app, owner, .. } = *self;
        let (time, plain) = (now(), logs::file_name(node, None));
        // An application may come back to a node, whose earlier upload must stay.
        let is_first =
            settings.aggregation.roll_interval.is_none() && files.find(&folder.join(&plain))?.is_none();
        let name = logs::file_name(node, Some(time).filter(|_| !is_first));
        let mut file = files.create(&folder.join(&name), &folder.join(plain + ".tmp"), FILE_MODE)?;
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY).bits() as i32;
        let open = |path: &Path| File::options().read(true).custom_flags(flags).open(path);
        let (view_acl, compresses) = (owner.view_acl.as_deref(), settings.compresses);
        let upload =
            Upload { app, owner: &owner.user, view_acl, node, time, compresses, containers, open: &open };
        upload.write(settings.format, &name, &mut file)?;
        file.finish()?;
        if settings.aggregation.roll_interval.is_some() && settings.format == LogFormat::TFile {
            self.remove_oldest(files, folder)
                .unwrap_or_else(|error| tracing::warn!(%error, "could not remove old uploads"));
        }
        Ok(())
    }

    fn remove_oldest(&self, files: &dyn FileSystem, folder: &Path) -> io::Result<()> {
        let is_own = |name: &str| logs::is_upload(name) && logs::node_of(name) == self.node.to_string();
        let all = files.children(folder)?.into_iter().map(|(path, _)| path);
        let mut own: Vec<PathBuf> =
            all.filter(|path| path.file_name().is_some_and(|it| is_own(&it.to_string_lossy()))).collect();
        own.sort();
        own[..own.len().saturating_sub(self.settings.files_kept)]
            .iter()
            .try_for_each(|path| files.remove(path))
    }
}

/// A folder that another user has made open to all cannot be closed, and so is not written to.
fn make_folders(files: &dyn FileSystem, root: &Path, folder: &Path) -> io::Result<()> {
    let below_root: Vec<_> =
        folder.ancestors().take_while(|path| *path != root && !files.is_object_store()).collect();
    for path in below_root.into_iter().rev() {
        if files.find(path)?.is_none_or(|status| status.mode & 0o777 != FOLDER_MODE) {
            files.make_folder(path, FOLDER_MODE).map_err(with_path(path))?;
        }
    }
    Ok(())
}
