//! The store in ZooKeeper, on a session of its own.
//!
//! Every write checks the fence. It also names the version of `records` that it replaces, and after any
//! failure that version is raised first. So a request that is still on its way can never land after a later one.

use std::{io, mem};

use futures_util::{StreamExt, TryStreamExt, stream};
use heddle_conf::ZooKeeperSettings;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use zookeeper_client::{Client, CreateMode, Error, MultiWriteError, MultiWriteResult, MultiWriter};

use super::checksum::{CHECKSUM, Digests};
use super::ensemble::{Ensemble, NoWholeCopy};
use super::session::{self, ConnectTimeout, MAX_TRIES, RETRY_PAUSE};
use super::snapshot::{CALLS_AT_ONCE, Snapshot};
use super::znodes::{self, FENCE_CHECKS, Znodes, is_hadoops, value_of};
use crate::hadoop::{HadoopRecords, LastLeader};
use crate::{Backend, Batch, Lease};

/// The least that is kept free beside a record, within the server's limit on one request.
const OVERHEAD: usize = 8 << 10;
/// Records share a request up to this size. ZooKeeper serves writes in turn, the lease's among them.
const SHARED_REQUEST: usize = 128 << 10;
/// After so many failures in a row, the request may just be slow to send.
const TRIES_WITH_SHORT_TIMEOUT: u32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum ZooKeeperStoreError {
    #[error(
        "the record {key} has {bytes} bytes, and yarn.resourcemanager.zk-max-znode-size.bytes leaves room for {most}"
    )]
    TooLarge { key: String, bytes: usize, most: usize },
    #[error(
        "ZooKeeper did not take the record {key} of {bytes} bytes: {cause}. \
         Check that its jute.maxbuffer is not below yarn.resourcemanager.zk-max-znode-size.bytes"
    )]
    NotTaken { key: String, bytes: usize, cause: Error },
    #[error("this server's lock or store was taken away")]
    Fenced,
    #[error("its znodes were changed meanwhile: {0}")]
    Changed(Error),
    #[error("a write was not answered")]
    Unanswered,
    #[error(transparent)]
    NoWholeCopy(#[from] NoWholeCopy),
    #[error(transparent)]
    ZooKeeper(#[from] Error),
}

impl From<MultiWriteError> for ZooKeeperStoreError {
    fn from(error: MultiWriteError) -> Self {
        match error {
            MultiWriteError::OperationFailed {
                index,
                source: source @ (Error::BadVersion | Error::NoNode | Error::NodeExists),
            } if index >= FENCE_CHECKS => Self::Changed(source),
            MultiWriteError::OperationFailed { source: Error::BadVersion | Error::NoNode, .. } => {
                Self::Fenced
            }
            MultiWriteError::OperationFailed { index, source: Error::NoAuth } if index < FENCE_CHECKS => {
                Self::Fenced
            }
            other => Self::ZooKeeper(other.into()),
        }
    }
}

impl ZooKeeperStoreError {
    fn is_transient(&self) -> bool {
        match self {
            Self::ZooKeeper(Error::SessionExpired) | Self::Changed(_) | Self::Unanswered => true,
            Self::ZooKeeper(error) => session::is_transient(error),
            _ => false,
        }
    }
}

type Record<'a> = (&'a String, &'a Option<Vec<u8>>);

pub struct ZooKeeperStore {
    settings: ZooKeeperSettings,
    runtime: Handle,
    znodes: Znodes,
    fence: i32,
    lease: Lease,
    session: Option<(Client, ConnectTimeout)>,
    /// That of `records`. `None` after a failure.
    version: Option<i32>,
    /// Of what is stored, though the keys in `unconfirmed` have yet to be looked up.
    digests: Digests,
    unconfirmed: Vec<String>,
    /// Since the last call that got somewhere.
    failures: u32,
    /// What was read, until it is taken.
    snapshot: Snapshot,
    records: Vec<(String, Vec<u8>)>,
    hadoop_records: HadoopRecords,
}

impl ZooKeeperStore {
    pub(super) fn new(settings: ZooKeeperSettings, znodes: Znodes, fence: i32, lease: Lease) -> Self {
        let (session, version, digests, unconfirmed, failures, records) = Default::default();
        let (runtime, snapshot) = (Handle::current(), Snapshot::of(&znodes));
        let (_, hadoop_records) = Snapshot::default().into_records(&znodes);
        Self {
            settings,
            runtime,
            znodes,
            fence,
            lease,
            session,
            version,
            digests,
            unconfirmed,
            failures,
            snapshot,
            records,
            hadoop_records,
        }
    }

    /// Reads every record. After a failure it goes on from where it was.
    pub(super) async fn read(&mut self, configured_address: &str) -> Result<(), ZooKeeperStoreError> {
        self.retry(async |it, client| {
            Ok(it.snapshot.read_rest(client, &it.znodes, || it.failures = 0).await?)
        })
        .await?;
        let ensemble = Ensemble {
            settings: &self.settings,
            configured_address,
            znodes: &self.znodes,
            fence: self.fence,
        };
        let mut snapshot = ensemble.verify(mem::take(&mut self.snapshot)).await?;
        self.digests = mem::take(&mut snapshot.digests);
        (self.records, self.hadoop_records) = snapshot.into_records(&self.znodes);
        if !self.settings.is_readable_by_anyone() {
            self.retry(async |it, client| it.restrict_acls(client).await).await?;
        }
        Ok(())
    }

    pub(crate) fn take_hadoop_records(&mut self) -> HadoopRecords {
        let HadoopRecords { layout, znodes, last_leader } = &mut self.hadoop_records;
        HadoopRecords { layout: layout.clone(), znodes: mem::take(znodes), last_leader: *last_leader }
    }

    /// A znode keeps the ACL that it was made with, and has nothing from its parent's.
    async fn restrict_acls(&self, client: &Client) -> Result<(), ZooKeeperStoreError> {
        let Znodes { root, format, fence, lease, records, store_acl, .. } = &self.znodes;
        let (hadoop, was_open) =
            (&self.znodes.hadoop, znodes::lets_anyone_read(&client.get_acl(root).await?.0));
        // With only a login, Hadoop leaves what it writes open to anyone.
        let may_be_open = self.hadoop_records.last_leader != LastLeader::Heddle
            && self.settings.acl != self.settings.store_acl;
        if !was_open && !may_be_open {
            return Ok(());
        }
        let is_secret = |key: &&String| {
            if is_hadoops(key) { key.starts_with(&format!("{}/", hadoop.root)) } else { was_open }
        };
        let paths = self.digests.keys().filter(is_secret).map(|key| self.znodes.record(key));
        let closing = async {
            stream::iter(paths.chain([records, lease, fence, format].map(String::clone)))
                .map(|path| client.set_acl(&path, store_acl, None))
                .buffered(CALLS_AT_ONCE)
                .try_for_each(async |_| Ok(()))
                .await?;
            // The root is last, so that it tells whether the work was finished.
            client.set_acl(root, store_acl, None).await
        };
        match closing.await {
            Ok(_) => tracing::info!("the store at {root} was open to anyone, and is now closed"),
            Err(Error::NoAuth) => {
                tracing::error!("anyone can read {root}, and its ACL forbids changing that")
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<(), ZooKeeperStoreError> {
        let most = self.max_record();
        if let Some((key, bytes)) = batch.iter().map(length_of).find(|&(_, bytes)| bytes > most) {
            return Err(ZooKeeperStoreError::TooLarge { key: key.clone(), bytes, most });
        }
        for request in requests(batch, bytes_per_operation(&self.settings, &self.znodes)) {
            let outcome = self.retry(async |it, client| it.send(client, &request).await).await;
            outcome.map_err(|error| match (error, length_of(request[0])) {
                // A server closes the connection on a request that is too large, and says nothing.
                (ZooKeeperStoreError::ZooKeeper(cause), (key, bytes)) if bytes > SHARED_REQUEST => {
                    ZooKeeperStoreError::NotTaken { key: key.clone(), bytes, cause }
                }
                (error, _) => error,
            })?;
        }
        Ok(())
    }

    async fn send(&mut self, client: &Client, request: &[Record<'_>]) -> Result<(), ZooKeeperStoreError> {
        let mut writer = self.begin(client)?;
        for &(key, value) in request {
            self.add(&mut writer, key, value.as_deref())?;
        }
        self.add(&mut writer, CHECKSUM, Some(&self.digests.checksum()))?;
        // The client notices a silent server sooner, but not one that answers its pings and drops this reply.
        let patience = self.connect_timeout().of(self.settings.session_timeout) * 3 / 2;
        timeout(patience, self.finish(writer)).await.map_err(|_| ZooKeeperStoreError::Unanswered)??;
        self.unconfirmed.clear();
        Ok(())
    }

    fn add(&mut self, writer: &mut MultiWriter<'_>, key: &str, value: Option<&[u8]>) -> Result<(), Error> {
        self.unconfirmed.push(key.to_owned());
        let path = self.znodes.record(key);
        match (self.digests.set(key, value), value) {
            (false, Some(value)) => {
                writer.add_create(&path, value, &self.znodes.options(&path, CreateMode::Persistent))
            }
            (true, Some(value)) => writer.add_set_data(&path, value, None),
            (true, None) => writer.add_delete(&path, None),
            (false, None) => Ok(()),
        }
    }

    fn begin<'a>(&self, client: &'a Client) -> Result<MultiWriter<'a>, Error> {
        let mut writer = self.znodes.fenced(client, self.fence)?;
        writer.add_set_data(&self.znodes.records, &[], self.version)?;
        Ok(writer)
    }

    async fn finish(&mut self, mut writer: MultiWriter<'_>) -> Result<(), ZooKeeperStoreError> {
        self.version = match writer.commit().await?.get(FENCE_CHECKS) {
            // Versions wrap round, and in a request -1 stands for any.
            Some(MultiWriteResult::SetData { stat }) => Some(stat.version).filter(|&version| version != -1),
            _ => return Err(Error::RuntimeInconsistent.into()),
        };
        Ok(())
    }

    fn connect_timeout(&self) -> ConnectTimeout {
        if self.failures < TRIES_WITH_SHORT_TIMEOUT { ConnectTimeout::Short } else { ConnectTimeout::Long }
    }

    /// A client that reads all that has been written, with no earlier request still able to land.
    async fn settled_client(&mut self) -> Result<Client, ZooKeeperStoreError> {
        let connect_timeout = self.connect_timeout();
        let client = match &self.session {
            Some((client, its)) if *its == connect_timeout && !client.state().is_terminated() => {
                client.clone()
            }
            _ => {
                (self.session, self.version) = (None, None);
                self.session
                    .insert((session::open(&self.settings, connect_timeout).await?, connect_timeout))
                    .0
                    .clone()
            }
        };
        while self.version.is_none() {
            self.finish(self.begin(&client)?).await?;
        }
        let values = stream::iter(&self.unconfirmed).map(|key| value_of(&client, self.znodes.record(key)));
        let values: Vec<_> = values.buffered(CALLS_AT_ONCE).try_collect().await?;
        for (key, value) in self.unconfirmed.drain(..).zip(values) {
            self.digests.set(&key, value.as_deref());
        }
        Ok(client)
    }

    /// Tries again while the lease holds, but not for ever: the writer may have something else to write.
    async fn retry<T>(
        &mut self,
        mut step: impl AsyncFnMut(&mut Self, &Client) -> Result<T, ZooKeeperStoreError>,
    ) -> Result<T, ZooKeeperStoreError> {
        self.failures = 0;
        loop {
            let outcome = match self.settled_client().await {
                Ok(client) => step(self, &client).await,
                Err(error) => Err(error),
            };
            let Err(error) = &outcome else { return outcome };
            (self.version, self.failures) = (None, self.failures + 1);
            // Until the next renewal found that out too, AMs would be told of what the new leader never reads.
            if matches!(error, ZooKeeperStoreError::Fenced) {
                self.lease.revoke();
            }
            // A server that has lost a write cannot apply the next to that znode. A new session may get another.
            if let ZooKeeperStoreError::Unanswered
            | ZooKeeperStoreError::Changed(Error::NoNode | Error::NodeExists) = error
            {
                tracing::warn!(%error, "trying a new session with ZooKeeper");
                self.session = None;
            }
            if !error.is_transient() || self.failures == MAX_TRIES || !self.lease.holds() {
                return outcome;
            }
            tracing::debug!(%error, "trying a call to the store again");
            sleep(RETRY_PAUSE * self.failures).await;
        }
    }
}

fn length_of((key, value): Record<'_>) -> (&String, usize) {
    (key, value.as_ref().map_or(0, Vec::len))
}

/// The most that one operation adds to a request, beside its value.
fn bytes_per_operation(settings: &ZooKeeperSettings, znodes: &Znodes) -> usize {
    const KEY_AND_HEADERS: usize = 192;
    const PER_IDENTITY: usize = 64;
    let chroot = session::servers(&settings.address).1.len();
    // The server replaces an entry of the scheme `auth` with one for each login.
    let logins: usize = settings.auth.iter().map(|(_, secret)| secret.len() + PER_IDENTITY).sum();
    let acl = settings.store_acl.iter().map(|[scheme, id, _]| match &**scheme {
        "auth" => PER_IDENTITY + logins,
        _ => PER_IDENTITY + id.len(),
    });
    chroot
        + znodes.records.len().max(znodes.lock.len()).max(znodes.hadoop.root.len())
        + acl.sum::<usize>()
        + KEY_AND_HEADERS
}

/// Parents are made before their children, and deleted after them. Heddle's own record of an application is there
/// whenever Hadoop's is, since it says how far the owner is trusted.
fn in_order(batch: &Batch) -> impl Iterator<Item = Record<'_>> {
    let of = |hadoop, is_put| {
        batch.iter().filter(move |(key, value)| is_hadoops(key) == hadoop && value.is_some() == is_put)
    };
    of(false, true).chain(of(true, true)).chain(of(true, false).rev()).chain(of(false, false))
}

/// Splits a batch. A record that is larger than a shared request goes alone.
fn requests(batch: &Batch, bytes_per_operation: usize) -> Vec<Vec<Record<'_>>> {
    let (mut requests, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for record in in_order(batch) {
        let size = length_of(record).1 + bytes_per_operation;
        bytes += size;
        match requests.last_mut() {
            Some(request) if bytes <= SHARED_REQUEST => request.push(record),
            _ => {
                requests.push(vec![record]);
                bytes = size;
            }
        }
    }
    requests
}

impl Backend for ZooKeeperStore {
    fn place(&self) -> String {
        format!("in ZooKeeper at {}", self.znodes.root)
    }

    fn max_record(&self) -> usize {
        // Beside the checks, a request has the version of `records`, the record and the checksum.
        let needed = (FENCE_CHECKS + 3) * bytes_per_operation(&self.settings, &self.znodes);
        self.settings.max_request.saturating_sub(needed.max(OVERHEAD))
    }

    fn load(&mut self) -> io::Result<Vec<(String, Vec<u8>)>> {
        Ok(mem::take(&mut self.records))
    }

    fn commit(&mut self, batch: &Batch) -> io::Result<()> {
        self.runtime.clone().block_on(self.write(batch)).map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use heddle_conf::Source;

    use super::*;

    fn store_with(address: &str, more: &[(&str, &str)]) -> ZooKeeperStore {
        let own =
            [("ha.enabled", "true"), ("cluster-id", "c"), ("ha.rm-ids", "a,b"), ("zk-address", address)];
        let settings = [&own[..], &[("hostname.a", "127.0.0.1"), ("hostname.b", "127.0.0.2")], more].concat();
        let overrides =
            settings.iter().map(|(key, value)| (format!("yarn.resourcemanager.{key}"), value.to_string()));
        let source = Source { overrides: overrides.collect(), ..Source::default() };
        let ha = heddle_conf::load(&source).unwrap().server.ha.unwrap();
        ZooKeeperStore::new(ha.zookeeper.clone(), Znodes::of(&ha, ""), 1, Lease::default())
    }

    #[test]
    fn small_records_share_requests_and_a_large_one_goes_alone() {
        let sizes = [("a", 60 << 10), ("b", 60 << 10), ("c", 60 << 10), ("d", 900 << 10), ("e", 1), ("f", 1)];
        let batch: Batch = sizes.into_iter().map(|(key, bytes)| (key.into(), Some(vec![0; bytes]))).collect();
        let keys =
            |request: &Vec<Record<'_>>| request.iter().map(|(key, _)| key.as_str()).collect::<String>();
        assert_eq!(requests(&batch, 200).iter().map(keys).collect::<Vec<_>>(), ["ab", "c", "d", "ef"]);
    }

    #[tokio::test]
    async fn a_record_over_the_limit_is_refused_before_anything_is_sent() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut store = store_with(&server.local_addr().unwrap().to_string(), &[]);
        assert_eq!(store.max_record(), (1 << 20) - (8 << 10));

        let batch =
            Batch::from([("a".into(), None), ("labels".into(), Some(vec![0; store.max_record() + 1]))]);
        let refusal = store.write(&batch).await.unwrap_err().to_string();

        assert!(refusal.contains("labels has 1040385 bytes"), "{refusal}");
        server.set_nonblocking(true).unwrap();
        assert!(server.accept().is_err());
    }

    #[tokio::test]
    async fn long_paths_and_acls_leave_less_for_a_record() {
        let (path, acl) = (format!("/{}", "p".repeat(3000)), ["ip:127.0.0.1:rwcda"; 500].join(","));
        let by_path = store_with("127.0.0.1:1", &[("zk-state-store.parent-path", &path)]);
        assert!(by_path.max_record() + 3 * path.len() < 1 << 20);
        let by_acl = store_with("127.0.0.1:1", &[("zk-acl", &acl)]);
        assert!(by_acl.max_record() + 500 * 23 < 1 << 20);
    }

    #[tokio::test]
    async fn a_login_closes_the_store_unless_an_acl_is_given() {
        let is_open = |more| znodes::lets_anyone_read(&store_with("127.0.0.1:1", more).znodes.store_acl);
        assert!(is_open(&[]));
        assert!(!is_open(&[("zk-auth", "digest:rm:secret")]));
        assert!(is_open(&[("zk-auth", "digest:rm:secret"), ("zk-acl", "world:anyone:r,auth::rwcda")]));
    }
}
