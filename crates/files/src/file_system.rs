//! What every file system can do, with the rights of the user for whom it was opened.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileStatus {
    pub is_folder: bool,
    pub length: u64,
    pub modified_ms: i64,
    pub mode: u32,
}

/// A missing file is an error of the kind [`ErrorKind::NotFound`].
pub trait Source: Send + Sync {
    fn status(&self, path: &Path) -> io::Result<FileStatus>;

    /// The path with no symbolic link in it.
    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.to_owned())
    }

    fn children(&self, path: &Path) -> io::Result<Vec<(PathBuf, FileStatus)>>;

    /// It yields all of `range`, or fails.
    fn read(&self, path: &Path, range: Range<u64>) -> io::Result<Box<dyn Read + Send>>;

    /// An object store has no permissions, no times for folders, and only seconds for files.
    fn is_object_store(&self) -> bool {
        false
    }

    /// A file that is longer than `limit` bytes is an error.
    fn read_whole(&self, path: &Path, status: FileStatus, limit: u64) -> io::Result<Vec<u8>> {
        if status.length > limit {
            return Err(io::Error::other(format!("{} is over {limit} bytes", path.display())));
        }
        let mut bytes = Vec::new();
        self.read(path, 0..status.length)?.read_to_end(&mut bytes).map(|_| bytes)
    }

    fn find(&self, path: &Path) -> io::Result<Option<FileStatus>> {
        match self.status(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            status => status.map(Some),
        }
    }
}

pub trait FileSystem: Source {
    /// Makes a folder and its missing parents. The folder has exactly this mode, also if it was there.
    fn make_folder(&self, path: &Path, mode: u32) -> io::Result<()>;

    fn set_group(&self, path: &Path, group: &str) -> io::Result<()>;

    /// The file appears only when it is finished. Until then it may be written as `draft`.
    fn create(&self, path: &Path, draft: &Path, mode: u32) -> io::Result<Box<dyn NewFile>>;

    /// Puts a small file in the place of another, in one step. Whoever may write its folder may write it too.
    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.create(path, &draft_of(path), 0o644)?;
        file.write_all(bytes).and_then(|()| file.finish())
    }

    fn remove(&self, path: &Path) -> io::Result<()>;
}

pub(crate) fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("heddle")
}

pub trait NewFile: Write {
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// Fails if its reader ends before the limit.
pub(crate) struct Exactly<R>(pub io::Take<R>);

impl<R: Read> Read for Exactly<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => {
                Err(io::Error::new(ErrorKind::UnexpectedEof, "the file ends early"))
            }
            count => Ok(count),
        }
    }
}
