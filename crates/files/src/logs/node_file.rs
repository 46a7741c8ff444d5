//! Reads one file of aggregated logs, whoever wrote it and in whichever format.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use heddle_conf::LogFormat;
use heddle_policy::{AppId, ContainerId, Millis};

use super::block::{Block, Compression};
use super::contents::{Contents, Log, Logs, Place};
use super::{Upload, indexed, tfile};
use crate::file_system::Exactly;
use crate::java::data::{damaged, read_array, skip};
use crate::{FileStatus, Source};

pub struct NodeFile {
    path: PathBuf,
    modified: Millis,
    contents: Contents,
}

fn explained(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::UnexpectedEof { damaged("it is cut short or damaged") } else { error }
}

impl Upload<'_> {
    pub fn write(&self, format: LogFormat, name: &str, file: &mut dyn Write) -> io::Result<()> {
        match format {
            LogFormat::TFile => tfile::write(self, file),
            LogFormat::Indexed => indexed::write(self, name, file),
        }
    }
}

impl NodeFile {
    /// `siblings` is the listing of its folder.
    pub fn open(
        files: &dyn Source,
        (path, status): &(PathBuf, FileStatus),
        siblings: &[(PathBuf, FileStatus)],
        app: AppId,
    ) -> io::Result<Self> {
        let read = || match indexed::good_length(files, path, siblings) {
            // The first upload to this file is under way.
            Some(0) => Ok(Contents::default()),
            Some(length) => indexed::read(files, path, length.min(status.length), app),
            None if read_array(&mut Block::before(status.length, 16)?.open(files, path)?)?
                == tfile::MAGIC =>
            {
                tfile::read(files, path, status.length)
            }
            None => indexed::read(files, path, status.length, app),
        };
        let mut contents = read().map_err(explained)?;
        contents.containers.retain(|id, _| id.app() == app);
        Ok(Self { path: path.clone(), modified: status.modified_ms.max(0) as Millis, contents })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn owner(&self) -> Option<&str> {
        self.contents.owner.as_deref()
    }

    pub fn view_acl(&self) -> Option<&str> {
        self.contents.view_acl.as_deref()
    }

    pub fn containers(&self) -> impl ExactSizeIterator<Item = ContainerId> {
        self.contents.containers.keys().copied()
    }

    /// In the order of their uploads.
    pub fn logs(&self, files: &dyn Source, container: ContainerId) -> io::Result<Vec<Log>> {
        let mut all = Vec::new();
        for logs in self.contents.containers.get(&container).into_iter().flatten() {
            all.extend_from_slice(match logs {
                Logs::Listed(logs) => logs,
                Logs::InRecord(record, listed) => match listed.get() {
                    Some(logs) => logs,
                    None => {
                        let logs =
                            tfile::list(files, &self.path, record, self.modified).map_err(explained)?;
                        listed.get_or_init(|| logs)
                    }
                },
            });
        }
        Ok(all)
    }

    /// It yields the whole part or fails.
    pub fn read(&self, files: &dyn Source, log: &Log, part: Range<u64>) -> io::Result<Box<dyn Read + Send>> {
        let (mut input, before) = match &log.place {
            Place::Block(Block { range, compression: Compression::None }) => {
                let start = range.start.saturating_add(part.start).min(range.end);
                (files.read(&self.path, start..range.end)?, 0)
            }
            Place::Block(block) => (block.open(files, &self.path)?, part.start),
            Place::InRecord(record, offset) => {
                (tfile::value(files, &self.path, record)?, offset + part.start)
            }
        };
        skip(&mut input, before).map_err(explained)?;
        Ok(Box::new(Exactly(input.take(part.end.saturating_sub(part.start)))))
    }
}
