//! The NameNodes of one file system.
//!
//! The client library waits for ever on a NameNode that is silent. So each NameNode of a name service gets a
//! client of its own, and a call that one does not answer soon is put to the next as well.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use heddle_wire::client::Login;
use tokio::time::sleep;

use super::login::login;
use super::name_service::NameService;
use super::relay::Relay;
use crate::kms::{self, Kms};
use crate::waiter::Waiter;
use crate::{Cancel, Site, User};

pub(super) const NAMENODE_TIMEOUT: &str = "ipc.client.rpc-timeout.ms";
const DATANODE_TIMEOUT: &str = "dfs.client.socket-timeout";
/// How long one NameNode has a call to itself.
const HEAD_START: Duration = Duration::from_millis(250);
/// The library gives each replica's DataNode its own timeout, and must be left to try them all.
const DATANODE_TRIES: u32 = 4;

pub(super) struct NameNodes {
    pub site: Site,
    user: User,
    /// `None` without Kerberos.
    login: Option<Login>,
    service: NameService,
    /// One for each NameNode.
    clients: Vec<OnceLock<(Client, Relay)>>,
    /// The client that last had an answer.
    first: Arc<AtomicUsize>,
    waiter: Waiter,
}

impl NameNodes {
    pub(super) fn new(site: &Site, authority: &str, user: &User, cancel: &Cancel) -> io::Result<Self> {
        let service = NameService::find(|key| site.get(key), authority)?;
        let needs_login = site.uses_kerberos() || matches!(user, User::Ticket { .. });
        Ok(Self {
            site: site.clone(),
            user: user.clone(),
            login: needs_login.then(|| login(site, &service, user)).transpose()?,
            clients: service.namenodes.iter().map(|_| OnceLock::new()).collect(),
            service,
            first: Arc::default(),
            waiter: Waiter::new(cancel)?,
        })
    }

    /// The library keeps readers' connections to DataNodes in one pool for the whole process. These clients begin
    /// with the NameNode that has just answered, so they seldom leave a task on a silent one.
    pub(super) fn for_reading(&self, cancel: &Cancel) -> io::Result<Self> {
        Ok(Self {
            site: self.site.clone(),
            user: self.user.clone(),
            login: self.login.clone(),
            service: self.service.clone(),
            clients: self.clients.iter().map(|_| OnceLock::new()).collect(),
            first: self.first.clone(),
            waiter: Waiter::shared(cancel)?,
        })
    }

    fn client(&self, number: usize) -> Result<&Client, HdfsError> {
        let (site, authority, (id, address)) =
            (&self.site, &self.service.authority, &self.service.namenodes[number]);
        if let Some((client, _)) = self.clients[number].get() {
            return Ok(client);
        }
        let key = format!("dfs.namenode.rpc-address.{authority}.{id}");
        let address =
            address.clone().ok_or_else(|| HdfsError::InvalidArgument(format!("{key} is not set")))?;
        let (mut settings, mut relay) = ((*site.values).clone(), Relay::new());
        settings.extend([(format!("dfs.ha.namenodes.{authority}"), id.clone()), (key, address.clone())]);
        settings.insert(DATANODE_TIMEOUT.to_owned(), site.timeout(DATANODE_TIMEOUT).as_millis().to_string());
        // The library refuses every file under a provider that is not a KMS.
        settings.remove(kms::PROVIDER);
        let (name, authority) = match (&self.login, &self.user) {
            (None, User::Named { name, .. }) => {
                settings.extend(kms::provider(site).map(|provider| (kms::PROVIDER.into(), provider.into())));
                (name.clone(), authority.clone())
            }
            (login, user) => {
                if let Some(kms) = Kms::of(site)? {
                    let port = relay.open_for_kms(kms, user.clone())?;
                    settings.insert(kms::PROVIDER.into(), format!("kms://http@{port}/"));
                }
                let port =
                    relay.open_for_namenode(address, login.clone().ok_or(HdfsError::NoSASLMechanism)?)?;
                (relay.secret.to_string(), port.to_string())
            }
        };
        // Its own reader of the files knows less of their format, so it is given a folder without any.
        let builder = ClientBuilder::new().with_config_dir("/dev/null").with_config(settings);
        let made = builder.with_user(name).with_url(format!("hdfs://{authority}")).build()?;
        Ok(&self.clients[number].get_or_init(|| (made, relay)).0)
    }

    /// The first answer of any NameNode. The library keeps asking one that is a standby, or is down.
    pub(super) fn call<T>(&self, call: impl AsyncFn(&Client) -> Result<T, HdfsError>) -> io::Result<T> {
        let (count, call, first) = (self.clients.len(), &call, self.first.load(Ordering::Relaxed));
        let ask = |position: usize| async move {
            sleep(HEAD_START * position as u32).await;
            let number = (first + position) % count;
            (number, async { call(self.client(number)?).await }.await)
        };
        let race = async {
            let mut calls: FuturesUnordered<_> = (0..count).map(ask).collect();
            while let Some((number, outcome)) = calls.next().await {
                if calls.is_empty() || !outcome.as_ref().is_err_and(is_namenode_failure) {
                    self.first.store(number, Ordering::Relaxed);
                    return outcome.map_err(io_error);
                }
            }
            Err(ErrorKind::NotConnected.into())
        };
        let silence = ("no active NameNode answered", NAMENODE_TIMEOUT);
        self.waiter.wait(self.site.timeout(NAMENODE_TIMEOUT), silence, race)?
    }

    /// One step of reading or writing a file's data.
    pub(super) fn transfer<T>(&self, step: impl Future<Output = T>) -> io::Result<T> {
        let limit =
            self.site.timeout(NAMENODE_TIMEOUT) + self.site.timeout(DATANODE_TIMEOUT) * DATANODE_TRIES;
        self.waiter.wait(limit, ("no DataNode answered", DATANODE_TIMEOUT), step)
    }
}

/// A Java exception comes with its whole stack, of which only the message is kept.
pub(super) fn first_line(exception: &str) -> &str {
    exception.split("\n\tat ").next().unwrap_or_default()
}

fn io_error(error: HdfsError) -> io::Error {
    match &error {
        HdfsError::FileNotFound(path) => {
            io::Error::new(ErrorKind::NotFound, format!("{path} does not exist"))
        }
        HdfsError::RPCError(class, text) => {
            let kind = match class.rsplit('.').next() {
                Some("FileNotFoundException") => ErrorKind::NotFound,
                Some("AccessControlException") => ErrorKind::PermissionDenied,
                _ => ErrorKind::Other,
            };
            io::Error::new(kind, format!("{class}: {}", first_line(text)))
        }
        _ => io::Error::other(error),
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
        HdfsError::FileNotFound(_) | HdfsError::IsADirectoryError(_) | HdfsError::AlreadyExists(_) => false,
        _ => true,
    }
}
