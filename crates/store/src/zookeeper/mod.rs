//! Failover. ZooKeeper elects the leader and holds the store. `docs/recovery.md` describes it.

mod checksum;
mod election;
mod ensemble;
mod leader;
mod relay;
mod session;
mod snapshot;
mod store;
mod versions;
mod watchdog;
mod znodes;

use std::io::{self, PipeWriter, Write};
use std::net::{ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
pub use election::Leadership;
use heddle_conf::{HaPeer, HaSettings};
use heddle_wire::{Message, messages as pb};
pub use leader::StepDownReason;
use parking_lot::Mutex;
use session::ConnectTimeout;
use sha1::{Digest, Sha1};
use snapshot::Snapshot;
pub use store::ZooKeeperStore;
use tokio::sync::{oneshot, watch};
pub use versions::UnusableStore;
pub use watchdog::release_after_exit;
use znodes::Znodes;

use crate::Contents;
use crate::hadoop::ReadSettings;

/// How long a transition by hand may take, not counting the time to read the store.
const TRANSITION_TIMEOUT: Duration = Duration::from_secs(30);

/// What a server knows of the election.
#[derive(Clone, Debug, Default)]
pub struct ElectionState {
    pub is_connected: bool,
    /// The id of whoever holds the lock.
    pub leader: Option<String>,
    /// Whether that is a Java ResourceManager.
    is_java: bool,
    /// An earlier run of this server may hold it under the same id.
    has_lock: bool,
    /// This server leads, and has opened its ports.
    pub is_active: bool,
}

/// Why a server has not become active. Each holds a server's id.
#[derive(Debug, thiserror::Error)]
pub enum TransitionError {
    #[error("{0} is active. Make it a standby first.")]
    AnotherIsActive(String),
    #[error("{0} has not become active in {TRANSITION_TIMEOUT:?}. See its log.")]
    TimedOut(String),
}

/// One server's part in the election.
pub struct Elector {
    pub settings: HaSettings,
    /// ZooKeeper's. The one in `settings` may be the relay's.
    configured_address: String,
    pub id: String,
    state: watch::Sender<ElectionState>,
    /// A leader steps down when this turns false.
    is_candidate: watch::Sender<bool>,
    /// The digest identity with which this server shuts Hadoop out of the store.
    fencing_id: String,
    /// Servers that have just said that they are standbys.
    standbys: Mutex<Vec<String>>,
    watchdog: PipeWriter,
}

impl Elector {
    /// One that `yields` has just stepped down, and gives the others time to take over. `watchdog` leads to a process
    /// that runs [`release_after_exit`].
    pub fn start(
        mut settings: HaSettings,
        id: String,
        yields: bool,
        watchdog: PipeWriter,
    ) -> io::Result<(Arc<Self>, oneshot::Receiver<Leadership>)> {
        let (state, is_candidate, standbys) = Default::default();
        let configured_address = through_relay(&mut settings)?;
        let (user, password) = (format!("heddle-{}", id.replace(':', "-")), rand::random::<u128>());
        let login = format!("{user}:{password:x}");
        let fencing_id = format!("{user}:{}", BASE64_STANDARD.encode(Sha1::digest(&login)));
        if settings.zookeeper.root_acl.is_none() {
            settings.zookeeper.auth.push(("digest".to_owned(), login));
        }
        let elector = Arc::new(Self {
            settings,
            configured_address,
            id,
            state,
            is_candidate,
            fencing_id,
            standbys,
            watchdog,
        });
        Ok((elector.clone(), election::start(elector, yields)?))
    }

    pub fn state(&self) -> ElectionState {
        self.state.borrow().clone()
    }

    /// The leader, if that is another server.
    pub fn leader(&self) -> Option<&HaPeer> {
        let leader = self.state().leader?;
        self.others().find(|peer| peer.id == leader)
    }

    pub fn others(&self) -> impl Iterator<Item = &HaPeer> {
        self.settings.peers.iter().filter(|peer| peer.id != self.id)
    }

    pub fn declare_active(&self) {
        self.state.send_modify(|state| state.is_active = true);
    }

    /// Takes the lead, if nobody has it. After a refusal the server does not take it later, unless failover
    /// is automatic.
    ///
    /// A Java ResourceManager among the `standbys` may still hold the lock, which is then taken from it.
    pub async fn become_active(&self, standbys: Vec<String>) -> Result<(), TransitionError> {
        self.standbys.lock().clone_from(&standbys);
        self.is_candidate.send_replace(true);
        let mut state = self.state.subscribe();
        let is_another = |state: &ElectionState| {
            state
                .leader
                .as_ref()
                .is_some_and(|it| *it != self.id && !(state.is_java && standbys.contains(it)))
        };
        let decided = state.wait_for(|state| state.is_active || is_another(state));
        let _ = tokio::time::timeout(TRANSITION_TIMEOUT, decided).await;
        let _ = state.wait_for(|state| state.is_active || !state.has_lock).await;
        self.standbys.lock().clear();
        let state = self.state();
        if state.is_active {
            return Ok(());
        }
        self.is_candidate.send_replace(self.settings.is_automatic);
        Err(match state.leader.filter(|leader| *leader != self.id) {
            Some(leader) => TransitionError::AnotherIsActive(leader),
            None => TransitionError::TimedOut(self.id.clone()),
        })
    }

    /// Gives up the lead, if this server has it.
    pub async fn become_standby(&self) {
        let mut state = self.state.subscribe();
        if state.borrow().has_lock {
            self.is_candidate.send_replace(false);
            let _ = tokio::time::timeout(TRANSITION_TIMEOUT, state.wait_for(|it| !it.has_lock)).await;
        }
    }

    /// Without a watchdog, the others wait for the session to expire.
    fn tell_watchdog(&self, session: i64) {
        if let Err(why) = (&self.watchdog).write_all(format!("{session}\n").as_bytes()) {
            tracing::warn!("the watchdog has ended, so a crash of this server would be noticed late: {why}");
        }
    }

    async fn withdrawn(&self) {
        let _ = self.is_candidate.subscribe().wait_for(|stands| !stands).await;
    }

    /// What the lock says of its owner.
    fn lock_data(&self) -> Vec<u8> {
        pb::ActiveRmInfo { cluster_id: self.settings.cluster_id.clone(), rm_id: self.id.clone() }
            .encode_to_vec()
    }
}

/// Has `settings` lead through a relay, if ZooKeeper needs one. It returns the address that was there.
fn through_relay(settings: &mut HaSettings) -> io::Result<String> {
    let own = settings.peers.iter().filter(|peer| settings.own_id.as_ref().is_none_or(|id| peer.id == *id));
    let relayed = relay::start(&settings.zookeeper, &Vec::from_iter(own.map(|peer| &*peer.client.host)))?;
    Ok(std::mem::replace(&mut settings.zookeeper.address, relayed))
}

/// What a new leader would find now. It writes nothing.
pub async fn inspect(mut settings: HaSettings, reading: &ReadSettings) -> io::Result<Contents> {
    let address = through_relay(&mut settings)?;
    let failed = |cause| io::Error::other(format!("ZooKeeper at {address} says: {cause}"));
    let znodes = Znodes::of(&settings, "");
    let client = session::open(&settings.zookeeper, ConnectTimeout::Long).await.map_err(failed)?;
    versions::check_versions(&client, &znodes).await.map_err(failed)?.map_err(io::Error::other)?;
    let mut snapshot = Snapshot::of(&znodes);
    session::retry(async || snapshot.read_rest(&client, &znodes, || ()).await).await.map_err(failed)?;
    session::close(client).await;
    let (own, hadoops) = snapshot.into_records(&znodes);
    hadoops.read(own, reading).map_err(io::Error::other)
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{local_servers} of the servers in yarn.resourcemanager.ha.rm-ids have an address on this machine. \
     Say which this is with -D yarn.resourcemanager.ha.id=ID."
)]
pub struct AmbiguousId {
    local_servers: usize,
}

/// Without `ha.id`, a server is the one whose address belongs to this machine, as in Hadoop.
pub fn own_id(settings: &HaSettings) -> Result<String, AmbiguousId> {
    if let Some(id) = &settings.own_id {
        return Ok(id.clone());
    }
    let is_here = |peer: &&HaPeer| {
        let addresses = (&*peer.client.host, 0).to_socket_addrs();
        addresses.is_ok_and(|mut all| all.any(|address| UdpSocket::bind(address).is_ok()))
    };
    match settings.peers.iter().filter(is_here).collect::<Vec<_>>()[..] {
        [only] => Ok(only.id.clone()),
        ref others => Err(AmbiguousId { local_servers: others.len() }),
    }
}
