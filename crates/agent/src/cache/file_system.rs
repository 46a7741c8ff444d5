//! The file systems that resources come from.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub const WORLD_READS: u32 = 0o004;
pub const WORLD_ENTERS: u32 = 0o001;

pub struct FileStatus {
    pub is_folder: bool,
    pub modified_ms: i64,
    pub mode: u32,
}

/// A file system, opened with one requester's rights. Every call blocks.
pub trait FileSystem {
    fn status(&self, path: &Path) -> io::Result<FileStatus>;

    /// The path with no symbolic link in it.
    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.to_owned())
    }

    fn children(&self, path: &Path) -> io::Result<Vec<PathBuf>>;

    fn read(&self, path: &Path) -> io::Result<Box<dyn Read + '_>>;
}
