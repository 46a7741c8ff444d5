//! Where things lie in the local and log folders. It is the NodeManager's layout.

use std::path::{Path, PathBuf};

use heddle_policy::{AppId, ContainerId};

pub const APP_CACHE: &str = "appcache";
pub const FILE_CACHE: &str = "filecache";

#[derive(Clone, Debug)]
pub struct Layout {
    pub local_dirs: Vec<PathBuf>,
    pub log_dirs: Vec<PathBuf>,
}

impl Layout {
    /// An application's folder on each disk. Its containers own them, and they last until it ends.
    pub fn app_dirs(&self, user: &str, app: AppId) -> impl Iterator<Item = PathBuf> {
        self.local_dirs.iter().map(move |root| app_dir(root, user, app))
    }

    /// An application's log folder on each disk, whether or not it exists.
    pub fn app_log_dirs(&self, app: AppId) -> impl Iterator<Item = PathBuf> {
        self.log_dirs.iter().map(move |root| root.join(app.to_string()))
    }

    /// A container's log folder on each disk, whether or not it exists. The container owns them.
    pub fn container_log_dirs(&self, id: ContainerId) -> impl Iterator<Item = PathBuf> {
        self.app_log_dirs(id.app()).map(move |dir| dir.join(id.to_string()))
    }
}

pub fn user_dir(root: &Path, user: &str) -> PathBuf {
    root.join("usercache").join(user)
}

pub fn app_dir(root: &Path, user: &str, app: AppId) -> PathBuf {
    user_dir(root, user).join(APP_CACHE).join(app.to_string())
}
