//! HDFS, with a deadline on every call.

mod login;
mod name_service;
mod namenodes;
mod reader;
mod relay;
pub(crate) mod tokens;

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use hdfs_native::WriteOptions;
use hdfs_native::file::FileWriter;
use namenodes::NameNodes;
use reader::Reader;

use crate::file_system::draft_of;
use crate::{Cancel, FileStatus, FileSystem, NewFile, Site, Source, User};

pub(crate) struct Hdfs {
    namenodes: Arc<NameNodes>,
    for_reading: Arc<NameNodes>,
}

impl Hdfs {
    pub(crate) fn open(site: &Site, authority: &str, user: &User, cancel: &Cancel) -> io::Result<Self> {
        let namenodes = Arc::new(NameNodes::new(site, authority, user, cancel)?);
        Ok(Self { for_reading: Arc::new(namenodes.for_reading(cancel)?), namenodes })
    }

    fn start(&self, path: &Path, draft: &Path, mode: u32) -> io::Result<Box<Draft>> {
        let options = self.namenodes.write_options().permission(mode).overwrite(true).create_parent(false);
        let file = self.namenodes.call(async |client| client.create(&text(draft), &options).await)?;
        let namenodes = self.namenodes.clone();
        Ok(Box::new(Draft { file, namenodes, draft: text(draft), path: text(path), replaces: false }))
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn status_of(found: &hdfs_native::client::FileStatus) -> FileStatus {
    FileStatus {
        is_folder: found.isdir,
        length: found.length as u64,
        modified_ms: found.modification_time as i64,
        mode: found.permission.into(),
    }
}

impl Source for Hdfs {
    fn status(&self, path: &Path) -> io::Result<FileStatus> {
        Ok(status_of(&self.namenodes.call(async |client| client.get_file_info(&text(path)).await)?))
    }

    fn children(&self, path: &Path) -> io::Result<Vec<(PathBuf, FileStatus)>> {
        let found = self.namenodes.call(async |client| client.list_status(&text(path), false).await)?;
        Ok(found.iter().map(|child| (child.path.clone().into(), status_of(child))).collect())
    }

    fn read(&self, path: &Path, range: Range<u64>) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(Reader::new(self.for_reading.clone(), text(path), range)))
    }
}

impl FileSystem for Hdfs {
    fn make_folder(&self, path: &Path, mode: u32) -> io::Result<()> {
        self.namenodes.call(async |client| {
            client.mkdirs(&text(path), mode, true).await?;
            client.set_permission(&text(path), mode).await
        })
    }

    fn set_group(&self, path: &Path, group: &str) -> io::Result<()> {
        self.namenodes.call(async |client| client.set_owner(&text(path), None, Some(group)).await)
    }

    fn create(&self, path: &Path, draft: &Path, mode: u32) -> io::Result<Box<dyn NewFile>> {
        Ok(self.start(path, draft, mode)?)
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let (folder, draft) = (text(path.parent().unwrap_or(path)), draft_of(path));
        let folder = self.namenodes.call(async |client| client.get_file_info(&folder).await)?;
        let mut file = self.start(path, &draft, u32::from(folder.permission) & 0o664)?;
        // Only a superuser may, and only a superuser needs to.
        let _ = self
            .namenodes
            .call(async |client| client.set_owner(&text(&draft), Some(&folder.owner), None).await);
        file.replaces = true;
        file.write_all(bytes).and_then(|()| file.finish())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.namenodes.call(async |client| client.delete(&text(path), false).await).map(drop)
    }
}

impl NameNodes {
    /// As in Hadoop, the client's own settings beat the NameNode's.
    fn write_options(&self) -> WriteOptions {
        let replication = self.site.get("dfs.replication").and_then(|text| text.parse().ok());
        WriteOptions { replication, ..WriteOptions::default() }
    }
}

struct Draft {
    file: FileWriter,
    namenodes: Arc<NameNodes>,
    draft: String,
    path: String,
    replaces: bool,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.namenodes
            .transfer(self.file.write_bytes(Bytes::copy_from_slice(bytes)))?
            .map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Draft {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.namenodes.transfer(self.file.close())?.map_err(io::Error::other)?;
        self.namenodes.call(async |client| client.rename(&self.draft, &self.path, self.replaces).await)
    }
}
