//! The accounts of this machine, and whom each may act as.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use heddle_policy::Name;
use heddle_wire::peer::Peer;
use nix::unistd::{Uid, User, geteuid};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub const ROOT: u32 = 0;
const NAME_REMEMBERED_FOR: Duration = Duration::from_secs(300);
const MAX_NAMES: usize = 100_000;
const LOOKUP_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "The calling account is not known, so it may only read summaries. A caller must keep its connection \
         open, and a browser must use one of this machine's names (heddle.http.allowed-hosts)."
    )]
    UnknownAccount,
    #[error(
        "Containers here run as the account {0}, so only it and root may change anything, or read logs and \
         details. To share a cluster, run its agents as root (docs/security.md)."
    )]
    Private(Name),
    #[error(
        "On this machine only root, the account {0} and the accounts in heddle.nodes.accounts may be nodes, since \
         a node is given the keys that sign tokens."
    )]
    NotANode(Name),
}

/// What a connection shows of its caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Account {
    /// Root, or the account of this process. Either could read its keys anyway.
    Privileged(Name),
    Other(Name),
    Unknown,
    Remote,
}

/// What limits a caller, apart from the ACLs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    Trusted,
    /// It is kept out where containers run as the server's account.
    OtherAccount,
    /// It is kept out everywhere.
    #[default]
    Unknown,
}

/// The user that a call comes from, who may in turn be a proxy user for another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sender {
    pub user: Option<Name>,
    /// Whether the kernel or a token showed the user, or showed an account that may name anyone.
    pub is_proved: bool,
    pub trust: Trust,
}

impl Account {
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Privileged(name) | Self::Other(name) => Some(name),
            Self::Unknown | Self::Remote => None,
        }
    }

    /// Who this account acts as, when its call gives the name `named`.
    pub fn acts_as(&self, named: Option<&str>, trusts_names: bool) -> Sender {
        let named = named.map(Name::from);
        let (user, trust) = match self {
            _ if trusts_names => (named, Trust::Trusted),
            Self::Remote => (named, Trust::Trusted),
            Self::Privileged(own) => (named.or_else(|| Some(own.clone())), Trust::Trusted),
            Self::Other(own) => (Some(own.clone()), Trust::OtherAccount),
            Self::Unknown => (None, Trust::Unknown),
        };
        let is_proved =
            user.is_some() && (matches!(self, Self::Privileged(_)) || user.as_ref() == self.name());
        Sender { user, is_proved, trust }
    }

    /// A reader without a token, on a web port that asks for tokens.
    pub fn anonymous(&self) -> Sender {
        let trust = match self {
            Self::Privileged(_) | Self::Remote => Trust::Trusted,
            Self::Other(_) | Self::Unknown => Trust::OtherAccount,
        };
        Sender { user: None, is_proved: false, trust }
    }
}

pub struct Accounts {
    /// The user id of this process.
    pub own: u32,
    pub own_name: Name,
    /// Whether the operator has asked for Hadoop's trust in names.
    pub trusts_names: bool,
    node_accounts: Vec<u32>,
    names: Mutex<HashMap<u32, (Instant, Name)>>,
}

/// An account that has no name goes by its number, as in `ls`. The system may ask a directory server.
fn name_of(uid: u32) -> nix::Result<Name> {
    Ok(User::from_uid(Uid::from_raw(uid))?.map_or_else(|| uid.to_string(), |user| user.name).into())
}

pub(crate) fn user_ids(node_accounts: &[String]) -> Vec<u32> {
    let find = |name: &String| {
        let uid = User::from_name(name).ok().flatten().map(|user| user.uid.as_raw()).or(name.parse().ok());
        if uid.is_none() {
            tracing::warn!("heddle.nodes.accounts names {name}, which is not an account of this machine");
        }
        uid
    };
    node_accounts.iter().filter_map(find).collect()
}

impl Accounts {
    pub fn new(trusts_names: bool, node_accounts: &[String]) -> io::Result<Self> {
        if !trusts_names {
            Peer::check_support().map_err(|cause| {
                io::Error::other(format!(
                    "cannot learn which account owns a socket ({cause}). Allow this process netlink sockets, \
                     or set heddle.http.trust-user-name to true if every account on this machine may be any user."
                ))
            })?;
        }
        let own = geteuid().as_raw();
        let own_name = name_of(own).unwrap_or_else(|_| own.to_string().into());
        Ok(Self::of_process(own, own_name, trusts_names, user_ids(node_accounts)))
    }

    /// For a process with the user id `own`. It asks the system nothing.
    pub fn of_process(own: u32, own_name: Name, trusts_names: bool, node_accounts: Vec<u32>) -> Self {
        Self { own, own_name, trusts_names, node_accounts, names: Mutex::default() }
    }

    pub fn is_privileged(&self, peer: Peer) -> bool {
        peer == Peer::Account(self.own) || peer == Peer::Account(ROOT)
    }

    /// It compares numbers only, so every heartbeat can afford it.
    pub fn check_node(&self, peer: Peer) -> Result<(), Refusal> {
        match peer {
            _ if self.trusts_names || self.is_privileged(peer) => Ok(()),
            Peer::Remote => Ok(()),
            Peer::Account(uid) if self.node_accounts.contains(&uid) => Ok(()),
            Peer::Account(_) | Peer::Unknown => Err(Refusal::NotANode(self.own_name.clone())),
        }
    }

    pub async fn of(&self, peer: Peer) -> Account {
        match peer {
            Peer::Account(uid) if uid == self.own => Account::Privileged(self.own_name.clone()),
            Peer::Account(ROOT) => Account::Privileged("root".into()),
            // Boxed, so that the future of every call stays small.
            Peer::Account(uid) => Box::pin(self.name(uid)).await.map_or(Account::Unknown, Account::Other),
            Peer::Unknown => Account::Unknown,
            Peer::Remote => Account::Remote,
        }
    }

    /// While the directory does not answer, the last name that it gave stands.
    async fn name(&self, uid: u32) -> Option<Name> {
        static LOOKUPS: Semaphore = Semaphore::const_new(8);
        let known = self.names.lock().get(&uid).cloned();
        if let Some((_, name)) = known.as_ref().filter(|(since, _)| since.elapsed() < NAME_REMEMBERED_FOR) {
            return Some(name.clone());
        }
        let ask = async {
            let turn = LOOKUPS.acquire().await;
            let found = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                name_of(uid).ok()
            });
            found.await.ok().flatten()
        };
        let found = tokio::time::timeout(LOOKUP_PATIENCE, ask).await.ok().flatten();
        let name = found.or(known.map(|(_, name)| name))?;
        let mut names = self.names.lock();
        if names.len() >= MAX_NAMES {
            names.clear();
        }
        names.insert(uid, (Instant::now(), name.clone()));
        Some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example(trusts_names: bool) -> Accounts {
        Accounts::of_process(1000, "ann".into(), trusts_names, vec![900])
    }

    fn sender(user: Option<&str>, is_proved: bool, trust: Trust) -> Sender {
        Sender { user: user.map(Name::from), is_proved, trust }
    }

    #[test]
    fn an_account_acts_as_itself_whatever_name_it_gives() {
        for named in [None, Some("bob"), Some("root")] {
            let acting = Account::Other("bob".into()).acts_as(named, false);
            assert_eq!(acting, sender(Some("bob"), true, Trust::OtherAccount));
        }
    }

    #[test]
    fn root_and_the_servers_account_may_name_anyone() {
        let ann = Account::Privileged("ann".into());
        assert_eq!(ann.acts_as(None, false), sender(Some("ann"), true, Trust::Trusted));
        assert_eq!(ann.acts_as(Some("bob"), false), sender(Some("bob"), true, Trust::Trusted));
    }

    #[test]
    fn an_unknown_account_is_nobody_and_another_machines_word_proves_nothing() {
        assert_eq!(Account::Unknown.acts_as(Some("root"), false), sender(None, false, Trust::Unknown));
        assert_eq!(Account::Remote.acts_as(Some("ann"), false), sender(Some("ann"), false, Trust::Trusted));
    }

    #[test]
    fn a_name_that_is_taken_on_trust_is_proved_only_if_it_is_the_accounts_own() {
        let bob = Account::Other("bob".into());
        assert_eq!(bob.acts_as(Some("ann"), true), sender(Some("ann"), false, Trust::Trusted));
        assert_eq!(bob.acts_as(Some("bob"), true), sender(Some("bob"), true, Trust::Trusted));
        assert_eq!(bob.acts_as(None, true), sender(None, false, Trust::Trusted));
    }

    #[test]
    fn a_local_node_is_root_the_servers_account_or_a_listed_one() {
        let admitted = |trusts_names| {
            let accounts = example(trusts_names);
            let peers = [ROOT, 1000, 900, 1001].map(Peer::Account).into_iter();
            let peers = peers.chain([Peer::Unknown, Peer::Remote]);
            peers.map(|peer| accounts.check_node(peer).is_ok()).collect::<Vec<_>>()
        };
        assert_eq!(admitted(false), [true, true, true, false, false, true]);
        assert_eq!(admitted(true), [true; 6]);
    }

    #[tokio::test]
    async fn an_account_without_a_name_goes_by_its_number() {
        let account = example(false).of(Peer::Account(3_999_999_999)).await;
        assert_eq!(account, Account::Other("3999999999".into()));
    }
}
