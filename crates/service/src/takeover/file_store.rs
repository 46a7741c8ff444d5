//! Reads the files of a `FileSystemRMStateStore` as if they were the znodes of a `ZKRMStateStore`.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use heddle_files::{FileStatus, FileSystem};
use heddle_store::hadoop::{HadoopRecords, LastLeader, Layout, check_version, path_of_file};

const ROOT: &str = "FSRMStateRoot";
/// An application's files lie deepest.
const DEPTH: usize = 3;
const MAX_FILE_BYTES: u64 = 128 << 20;

fn list(
    files: &dyn FileSystem,
    folder: &Path,
    depth: usize,
    found: &mut BTreeMap<PathBuf, FileStatus>,
) -> io::Result<()> {
    for (path, status) in files.children(folder)? {
        if !status.is_folder {
            found.insert(path, status);
        } else if depth > 1 {
            list(files, &path, depth - 1, found)?;
        }
    }
    Ok(())
}

/// `folder` may be the root itself, or the one that holds it.
pub(super) fn read(files: &dyn FileSystem, folder: &Path) -> io::Result<HadoopRecords> {
    let root = if folder.ends_with(ROOT) { folder.to_owned() } else { folder.join(ROOT) };
    files.find(&root)?.ok_or_else(|| io::Error::other(format!("{} does not exist", root.display())))?;
    let (mut found, mut znodes, layout) = (BTreeMap::new(), BTreeMap::new(), Layout::default());
    list(files, &root, DEPTH, &mut found)?;
    // A file that ends in `.new` is a whole update, and sorts after the one that it replaces. One in `.tmp` is torn.
    for (path, status) in found.iter().filter(|(path, _)| path.extension().is_none_or(|it| it == "new")) {
        let name = path.strip_prefix(&root).unwrap_or(path).with_extension("");
        let parts: Vec<_> = name.iter().filter_map(|part| part.to_str()).collect();
        if let Some((znode, in_name)) = path_of_file(&parts) {
            let read = in_name.map_or_else(|| files.read_whole(path, *status, MAX_FILE_BYTES), Ok);
            znodes.insert(
                znode,
                read.map_err(|cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display())))?,
            );
        }
    }
    znodes.get(&layout.version()).map(|it| check_version(it)).transpose().map_err(io::Error::other)?;
    Ok(HadoopRecords { layout, znodes, last_leader: LastLeader::Hadoop })
}
