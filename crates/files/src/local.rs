//! This machine's files, as a place for aggregated logs.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown, lchown};
use std::path::{Path, PathBuf};

use nix::unistd::Group;
use rustix::fs::OFlags;

use crate::file_system::{Exactly, draft_of};
use crate::{FileStatus, FileSystem, NewFile, Source};

pub(crate) struct Local;

impl From<&Metadata> for FileStatus {
    fn from(found: &Metadata) -> Self {
        let modified_ms = found.mtime().saturating_mul(1000).saturating_add(found.mtime_nsec() / 1_000_000);
        Self { is_folder: found.is_dir(), length: found.len(), modified_ms, mode: found.mode() & 0o7777 }
    }
}

impl Source for Local {
    fn status(&self, path: &Path) -> io::Result<FileStatus> {
        Ok((&fs::metadata(path)?).into())
    }

    /// Users write here, so links, pipes and devices are left out.
    fn children(&self, path: &Path) -> io::Result<Vec<(PathBuf, FileStatus)>> {
        let entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?.into_iter();
        let entries = entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)));
        Ok(entries
            .filter(|(_, it)| it.is_file() || it.is_dir())
            .map(|(path, it)| (path, (&it).into()))
            .collect())
    }

    fn read(&self, path: &Path, range: Range<u64>) -> io::Result<Box<dyn Read + Send>> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        let mut file = OpenOptions::new().read(true).custom_flags(flags.bits() as i32).open(path)?;
        file.seek(SeekFrom::Start(range.start))?;
        Ok(Box::new(Exactly(file.take(range.end.saturating_sub(range.start)))))
    }
}

impl Local {
    fn start(&self, path: &Path, draft: &Path, mode: u32) -> io::Result<Box<Draft>> {
        let _ = fs::remove_file(draft);
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(draft)?;
        Ok(Box::new(Draft { file: BufWriter::new(file), draft: draft.to_owned(), path: path.to_owned() }))
    }
}

impl FileSystem for Local {
    fn make_folder(&self, path: &Path, mode: u32) -> io::Result<()> {
        const INHERITS_GROUP: u32 = 0o2000;
        fs::create_dir_all(path)?;
        let flags = OFlags::NOFOLLOW | OFlags::DIRECTORY;
        let folder = OpenOptions::new().read(true).custom_flags(flags.bits() as i32).open(path)?;
        folder.set_permissions(Permissions::from_mode(mode | folder.metadata()?.mode() & INHERITS_GROUP))
    }

    fn set_group(&self, path: &Path, group: &str) -> io::Result<()> {
        let found =
            Group::from_name(group)?.ok_or_else(|| io::Error::other(format!("there is no group {group}")))?;
        lchown(path, None, Some(found.gid.as_raw()))
    }

    fn create(&self, path: &Path, draft: &Path, mode: u32) -> io::Result<Box<dyn NewFile>> {
        Ok(self.start(path, draft, mode)?)
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let (folder, draft) = (fs::metadata(path.parent().unwrap_or(path))?, draft_of(path));
        let mut file = self.start(path, &draft, 0o600)?;
        // Only root may, and only root needs to.
        let _ = fchown(file.file.get_ref(), Some(folder.uid()), Some(folder.gid()));
        file.file.get_ref().set_permissions(Permissions::from_mode(folder.mode() & 0o664))?;
        file.write_all(bytes).and_then(|()| file.finish())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }
}

struct Draft {
    file: BufWriter<File>,
    draft: PathBuf,
    path: PathBuf,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl NewFile for Draft {
    /// The only other copy is about to be deleted, so this one goes to the disk first.
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.file.flush()?;
        self.file.get_ref().sync_all()?;
        fs::rename(&self.draft, &self.path)?;
        self.path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.draft);
    }
}
