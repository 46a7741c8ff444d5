//! Failover. ZooKeeper elects the leader and holds the store. `docs/recovery.md` describes it.

mod election;
mod leader;
mod relay;
mod session;
mod store;
mod znodes;

use std::io;
use std::net::{ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

pub use election::Leadership;
use heddle_conf::{HaPeer, HaSettings};
use heddle_wire::{Message, messages as pb};
pub use leader::{StepDownReason, UnusableStore};
use tokio::sync::{oneshot, watch};

/// How long a transition by hand may take, not counting the time to read the store.
const TRANSITION_TIMEOUT: Duration = Duration::from_secs(30);

/// What a server knows of the election.
#[derive(Clone, Debug, Default)]
pub struct ElectionState {
    pub is_connected: bool,
    /// The id of whoever holds the lock.
    pub leader: Option<String>,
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
}

impl Elector {
    /// One that `yields` has just stepped down, and gives the others time to take over.
    pub fn start(
        mut settings: HaSettings,
        id: String,
        yields: bool,
    ) -> io::Result<(Arc<Self>, oneshot::Receiver<Leadership>)> {
        let (state, is_candidate) = Default::default();
        let own = settings.peers.iter().filter(|peer| peer.id == id).map(|peer| &*peer.client.host);
        let relayed = relay::start(&settings.zookeeper, &Vec::from_iter(own))?;
        let configured_address = std::mem::replace(&mut settings.zookeeper.address, relayed);
        let elector = Arc::new(Self { settings, configured_address, id, state, is_candidate });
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
    pub async fn become_active(&self) -> Result<(), TransitionError> {
        self.is_candidate.send_replace(true);
        let mut state = self.state.subscribe();
        let is_another =
            |state: &ElectionState| state.leader.as_ref().is_some_and(|leader| *leader != self.id);
        let decided = state.wait_for(|state| state.is_active || is_another(state));
        let _ = tokio::time::timeout(TRANSITION_TIMEOUT, decided).await;
        let _ = state.wait_for(|state| state.is_active || !state.has_lock).await;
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

    async fn withdrawn(&self) {
        let _ = self.is_candidate.subscribe().wait_for(|stands| !stands).await;
    }

    /// What the lock says of its owner.
    fn lock_data(&self) -> Vec<u8> {
        pb::ActiveRmInfo { cluster_id: self.settings.cluster_id.clone(), rm_id: self.id.clone() }
            .encode_to_vec()
    }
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
