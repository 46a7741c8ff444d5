//! HDFS as a source of resources, with a deadline on every call.
//!
//! The client library waits for ever on a NameNode that is silent. So each NameNode of a name service gets a
//! client of its own, and a call that one does not answer soon is put to the next as well.

use std::cell::{Cell, OnceCell};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::{FuturesUnordered, LocalBoxStream};
use hdfs_native::{Client, ClientBuilder, HdfsError};
use heddle_conf::AgentSettings;
use tokio::runtime::{self, Runtime};
use tokio::time::{sleep, timeout};

use super::download::Cancel;
use super::file_system::{FileStatus, FileSystem};

const NAMENODES: &str = "dfs.ha.namenodes.";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// How long one NameNode has a call to itself.
const HEAD_START: Duration = Duration::from_millis(250);
/// The library gives each replica's DataNode its own timeout, and must be left to try them all.
const DATANODE_TRIES: u32 = 4;

pub struct Hdfs<'a> {
    origin: &'a str,
    user: &'a str,
    conf_dir: Option<&'a Path>,
    /// Each name service's key, and the ids of its NameNodes.
    services: Vec<(String, Vec<String>)>,
    /// The nth talks to the nth NameNode of every name service.
    clients: Vec<OnceCell<Client>>,
    /// The client that last had an answer.
    first: Cell<usize>,
    namenode_timeout: Duration,
    datanode_timeout: Duration,
    cancel: &'a Cancel,
    /// The library leaves tasks on silent connections, which end only with their runtime.
    runtime: Option<Runtime>,
}

impl<'a> Hdfs<'a> {
    /// `origin` is a scheme with its host, such as `hdfs://nn:8020`.
    pub fn open(
        origin: &'a str,
        user: &'a str,
        settings: &'a AgentSettings,
        cancel: &'a Cancel,
    ) -> io::Result<Self> {
        let site = settings.hdfs_site();
        let timeout = |given: Option<Duration>, key| {
            let millis = || site.get(key)?.trim().parse::<u32>().ok().filter(|millis| *millis > 0);
            given.or_else(|| Some(Duration::from_millis(millis()?.into()))).unwrap_or(DEFAULT_TIMEOUT)
        };
        let ids = |list: String| list.split(',').map(|id| id.trim().to_owned()).collect::<Vec<_>>();
        let services =
            site.starting_with(NAMENODES).filter_map(|(key, _)| Some((key.into(), ids(site.get(key)?))));
        let services: Vec<_> = services.collect();
        let count = services.iter().map(|(_, ids)| ids.len()).max().unwrap_or(1);
        Ok(Self {
            origin,
            user,
            conf_dir: settings.conf_dir.as_deref(),
            services,
            clients: vec![OnceCell::new(); count],
            first: Cell::new(0),
            namenode_timeout: timeout(settings.namenode_timeout, AgentSettings::NAMENODE_TIMEOUT),
            datanode_timeout: timeout(settings.datanode_timeout, AgentSettings::DATANODE_TIMEOUT),
            cancel,
            runtime: Some(runtime::Builder::new_current_thread().enable_all().build()?),
        })
    }

    fn client(&self, number: usize) -> Result<&Client, HdfsError> {
        if let Some(client) = self.clients[number].get() {
            return Ok(client);
        }
        let namenodes = self.services.iter().map(|(key, ids)| (key.clone(), ids[number % ids.len()].clone()));
        let timeout = (AgentSettings::DATANODE_TIMEOUT.into(), self.datanode_timeout.as_millis().to_string());
        let mut builder = ClientBuilder::new().with_user(self.user).with_config(namenodes.chain([timeout]));
        if !self.origin.ends_with("://") {
            builder = builder.with_url(self.origin);
        }
        if let Some(folder) = self.conf_dir {
            builder = builder.with_config_dir(folder.to_string_lossy());
        }
        let client = builder.build()?;
        Ok(self.clients[number].get_or_init(|| client))
    }

    /// `None` if the time ran out.
    fn wait<T>(&self, limit: Duration, work: impl Future<Output = T>) -> io::Result<Option<T>> {
        let runtime = self.runtime.as_ref().ok_or(ErrorKind::NotConnected)?;
        runtime.block_on(async {
            tokio::select! {
                biased;
                error = self.cancel.cancelled() => Err(error),
                outcome = timeout(limit, work) => Ok(outcome.ok()),
            }
        })
    }

    /// The first answer of any NameNode. The library keeps asking one that is a standby, or is down.
    fn call<T>(&self, call: impl AsyncFn(&Client) -> Result<T, HdfsError>) -> io::Result<T> {
        let (count, call) = (self.clients.len(), &call);
        let ask = |position: usize| async move {
            sleep(HEAD_START * position as u32).await;
            let number = (self.first.get() + position) % count;
            (number, async { call(self.client(number)?).await }.await)
        };
        let race = async {
            let mut calls: FuturesUnordered<_> = (0..count).map(ask).collect();
            while let Some((number, outcome)) = calls.next().await {
                if calls.is_empty() || !outcome.as_ref().is_err_and(is_namenode_failure) {
                    self.first.set(number);
                    return outcome.map_err(io::Error::other);
                }
            }
            Err(ErrorKind::NotConnected.into())
        };
        self.wait(self.namenode_timeout, race)?.unwrap_or_else(|| {
            let (waited, key) =
                (humantime::format_duration(self.namenode_timeout), AgentSettings::NAMENODE_TIMEOUT);
            Err(io::Error::new(
                ErrorKind::TimedOut,
                format!("timed out: no active NameNode answered in {waited} ({key})"),
            ))
        })
    }
}

/// Whether another NameNode may answer differently.
fn is_namenode_failure(error: &HdfsError) -> bool {
    match error {
        HdfsError::RPCError(class, _) => {
            ["StandbyException", "RetriableException", "ObserverRetryOnActiveException"]
                .iter()
                .any(|retriable| class.ends_with(retriable))
        }
        HdfsError::FileNotFound(_) | HdfsError::IsADirectoryError(_) => false,
        _ => true,
    }
}

impl Drop for Hdfs<'_> {
    fn drop(&mut self) {
        // A name lookup cannot be interrupted, and is not waited for.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl FileSystem for Hdfs<'_> {
    fn status(&self, path: &Path) -> io::Result<FileStatus> {
        let found = self.call(async |client| client.get_file_info(&path.to_string_lossy()).await)?;
        let modified_ms = found.modification_time as i64;
        Ok(FileStatus { is_folder: found.isdir, modified_ms, mode: found.permission.into() })
    }

    fn children(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let found = self.call(async |client| client.list_status(&path.to_string_lossy(), false).await)?;
        Ok(found.into_iter().map(|child| child.path.into()).collect())
    }

    fn read(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        let path = path.to_string_lossy().into_owned();
        Ok(Box::new(HdfsReader {
            hdfs: self,
            path,
            length: None,
            offset: 0,
            packets: None,
            held: Bytes::new(),
        }))
    }
}

struct HdfsReader<'a> {
    hdfs: &'a Hdfs<'a>,
    path: String,
    length: Option<usize>,
    /// Of the next packet.
    offset: usize,
    packets: Option<LocalBoxStream<'static, Result<Bytes, HdfsError>>>,
    held: Bytes,
}

impl HdfsReader<'_> {
    fn open(&mut self) -> io::Result<LocalBoxStream<'static, Result<Bytes, HdfsError>>> {
        let file = self.hdfs.call(async |client| client.read(&self.path).await)?;
        if *self.length.get_or_insert(file.file_length()) != file.file_length() {
            return Err(io::Error::other("it changed while it was read"));
        }
        Ok(file.read_range_stream(self.offset, file.file_length() - self.offset).boxed_local())
    }

    /// Empty at the end. After a fault the file is opened once more, through whichever NameNode answers.
    fn next_packet(&mut self) -> io::Result<Bytes> {
        let limit = self.hdfs.namenode_timeout + self.hdfs.datanode_timeout * DATANODE_TRIES;
        let mut fault = None;
        loop {
            let mut packets = self.packets.take().map_or_else(|| self.open(), Ok)?;
            let cause = match self.hdfs.wait(limit, packets.next())? {
                Some(Some(Ok(packet))) => {
                    self.offset += packet.len();
                    self.packets = Some(packets);
                    match packet.is_empty() {
                        true => continue,
                        false => return Ok(packet),
                    }
                }
                Some(None) if self.length == Some(self.offset) => return Ok(Bytes::new()),
                Some(None) => ErrorKind::UnexpectedEof.into(),
                Some(Some(Err(cause))) => io::Error::other(cause),
                None => io::Error::new(ErrorKind::TimedOut, "timed out: no DataNode sent anything"),
            };
            if let Some(first) = fault.replace(cause) {
                return Err(first);
            }
        }
    }
}

impl Read for HdfsReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.is_empty() && self.length != Some(self.offset) {
            self.held = self.next_packet()?;
        }
        let count = self.held.len().min(buffer.len());
        self.held.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
