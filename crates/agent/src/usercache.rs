//! The users' folders on each local disk, which last only while they hold something.

use std::fs;
use std::path::PathBuf;

use heddle_policy::AppId;

use crate::folders::children;
use crate::layout;
use crate::layout::Layout;

fn user_dirs(layout: &Layout) -> impl Iterator<Item = PathBuf> {
    layout.local_dirs.iter().flat_map(|root| children(&layout::user_dir(root, "")))
}

/// A user who `is_busy` keeps the folder, as a launch may be about to fill it.
pub fn remove_empty(layout: &Layout, is_busy: impl Fn(&str) -> bool) {
    for folder in user_dirs(layout) {
        if folder.file_name().is_some_and(|user| !is_busy(&user.to_string_lossy())) {
            // Only an empty folder can be removed this way.
            for empty in [folder.join(layout::APP_CACHE), folder.join(layout::FILE_CACHE), folder] {
                let _ = fs::remove_dir(empty);
            }
        }
    }
}

/// The folders of applications whose records were lost. Nothing else would ever remove them.
pub fn unknown_apps(layout: &Layout, is_known: impl Fn(AppId) -> bool) -> Vec<PathBuf> {
    let app_of = |folder: &PathBuf| folder.file_stem()?.to_str()?.parse().ok();
    let folders = user_dirs(layout).flat_map(|user| children(&user.join(layout::APP_CACHE)));
    let unknown = folders.filter(|folder| app_of(folder).is_some_and(|app| !is_known(app)));
    // The names are free at once, in case the application comes back to this node.
    let set_aside = |folder: PathBuf| {
        let leaving = folder.with_extension(format!("{:08x}", rand::random::<u32>()));
        fs::rename(&folder, &leaving).ok().map(|()| leaving)
    };
    unknown.collect::<Vec<_>>().into_iter().filter_map(set_aside).collect()
}
