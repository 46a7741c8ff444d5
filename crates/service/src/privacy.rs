//! Keeps other accounts out of a server whose containers run as the server's own account, or as root.
//!
//! There a job could read the server's keys and its owner's files. The server learns that it is such a
//! server from the nodes that register on its own machine.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use heddle_actors::cluster::{AppRecord, CallResult, Cluster, ErrorKind, Submission};
use heddle_conf::Properties;
use heddle_policy::Name;
use heddle_policy::acl::Identity;
use heddle_security::accounts::{Accounts, ROOT, Refusal, Sender, Trust};
use heddle_wire::peer::Peer;
use tokio::sync::RwLock;

/// A file in the server's folder. It keeps a private server so from its restart until a node registers.
const MARK: &str = "private";
const EXECUTOR: &str = "yarn.nodemanager.container-executor.class";
const LOCAL_USER: &str = "yarn.nodemanager.linux-container-executor.nonsecure-mode.local-user";

#[derive(Clone, Copy, Debug)]
pub enum NodeKind {
    Agent,
    NodeManager,
    /// A program that speaks the JSON API.
    Other,
}

pub struct Privacy {
    accounts: Arc<Accounts>,
    /// Whether NodeManagers start containers under other accounts than their own.
    has_linux_executor: bool,
    /// Who the containers of such a NodeManager, or of an agent that is root, run as.
    local_user: Name,
    mark: Option<PathBuf>,
    /// The account that containers run as, while the server is private.
    private_to: parking_lot::Mutex<Option<Name>>,
    /// Whether this run has seen the cause itself, and so stays private.
    is_certain: AtomicBool,
    /// Whether other accounts' applications have been ended. Their submissions hold it for reading.
    is_cleared: RwLock<bool>,
}

impl Privacy {
    pub fn new(accounts: Arc<Accounts>, properties: &Properties, data_dir: Option<&Path>) -> Self {
        let mark = data_dir.map(|dir| dir.join(MARK)).filter(|_| !accounts.trusts_names);
        let was_private = mark.as_deref().is_some_and(Path::exists);
        Self {
            has_linux_executor: properties
                .get(EXECUTOR)
                .is_some_and(|it| it.contains("LinuxContainerExecutor")),
            local_user: properties.get(LOCAL_USER).as_deref().map_or("nobody", str::trim).into(),
            mark,
            private_to: was_private.then(|| accounts.own_name.clone()).into(),
            is_certain: AtomicBool::new(false),
            is_cleared: RwLock::new(false),
            accounts,
        }
    }

    pub fn expect_own_agent(&self) {
        if let Some(account) = self.exposed_by(Peer::Account(self.accounts.own), NodeKind::Agent) {
            self.close(account);
        }
    }

    /// Whether such a caller may do more than read summaries.
    pub fn check(&self, trust: Trust) -> Result<(), Refusal> {
        match trust {
            Trust::Trusted => Ok(()),
            Trust::OtherAccount => self.private_to.lock().clone().map(Refusal::Private).map_or(Ok(()), Err),
            Trust::Unknown => Err(Refusal::UnknownAccount),
        }
    }

    /// Submits, with a record of how the owner is known.
    pub async fn submit(
        &self,
        cluster: &Cluster,
        mut submission: Submission,
        sender: &Sender,
    ) -> CallResult<Arc<AppRecord>> {
        let is_from_other_account = sender.trust != Trust::Trusted;
        let _turn = if is_from_other_account { Some(self.is_cleared.read().await) } else { None };
        self.check(sender.trust).map_err(|why| ErrorKind::Denied.because(why.to_string()))?;
        submission.is_owner_proved = sender.is_proved;
        submission.is_from_other_account = is_from_other_account;
        cluster.submit(submission).await
    }

    /// Call it before a node registers. If the node makes the server private, it first kills what other
    /// accounts have submitted, which would otherwise run there.
    pub async fn prepare_for_node(&self, cluster: &Cluster, peer: Peer, kind: NodeKind) -> CallResult<()> {
        let Some(account) = self.exposed_by(peer, kind) else {
            self.reopen();
            return Ok(());
        };
        self.close(account.clone());
        let mut is_cleared = self.is_cleared.write().await;
        if !*is_cleared {
            let why = Refusal::Private(account).to_string();
            for app in
                cluster.apps().iter().filter(|it| it.details.is_from_other_account && !it.state.is_final())
            {
                cluster.kill(app.id, &Identity::new(app.user(), &[]), Some(&why)).await?;
            }
            *is_cleared = true;
        }
        Ok(())
    }

    /// The privileged account that such a node's containers run as, if they run as one.
    fn exposed_by(&self, peer: Peer, kind: NodeKind) -> Option<Name> {
        let Accounts { own_name, trusts_names, .. } = &*self.accounts;
        let is_root = peer == Peer::Account(ROOT);
        let changes_account = match kind {
            NodeKind::Agent | NodeKind::Other => is_root,
            NodeKind::NodeManager => self.has_linux_executor,
        };
        match changes_account {
            _ if *trusts_names || !self.accounts.is_privileged(peer) => None,
            true => (self.local_user == *own_name).then(|| own_name.clone()),
            false => Some(if is_root { "root".into() } else { own_name.clone() }),
        }
    }

    fn close(&self, account: Name) {
        let mut private_to = self.private_to.lock();
        if !self.is_certain.swap(true, Ordering::Relaxed) {
            tracing::info!("containers run as {account}, so other accounts of this machine are kept out");
            *private_to = Some(account);
            self.change_mark(|mark| fs::write(mark, ""));
        }
    }

    fn reopen(&self) {
        let mut private_to = self.private_to.lock();
        if !self.is_certain.load(Ordering::Relaxed) && private_to.take().is_some() {
            self.change_mark(|mark| fs::remove_file(mark));
        }
    }

    fn change_mark(&self, change: impl FnOnce(&Path) -> io::Result<()>) {
        if let Some(mark) = &self.mark
            && let Err(error) = change(mark)
        {
            tracing::warn!(%error, "cannot change {}", mark.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANN: u32 = 1000;

    fn server_of(own: u32, data_dir: Option<&Path>) -> Privacy {
        Privacy::new(
            Arc::new(Accounts::of_process(own, "ann".into(), false, vec![900])),
            &Properties::default(),
            data_dir,
        )
    }

    #[test]
    fn a_node_makes_the_server_private_if_its_containers_run_as_the_server_or_as_root() {
        let mut server = server_of(ANN, None);
        let runs_as = |server: &Privacy, uid, kind| server.exposed_by(Peer::Account(uid), kind);
        for kind in [NodeKind::Agent, NodeKind::NodeManager, NodeKind::Other] {
            assert_eq!(runs_as(&server, ANN, kind), Some("ann".into()));
            assert_eq!((runs_as(&server, 900, kind), server.exposed_by(Peer::Remote, kind)), (None, None));
        }
        assert_eq!(runs_as(&server, ROOT, NodeKind::Agent), None);
        assert_eq!(runs_as(&server, ROOT, NodeKind::NodeManager), Some("root".into()));

        server.has_linux_executor = true;
        assert_eq!(runs_as(&server, ANN, NodeKind::NodeManager), None);
        server.local_user = "ann".into();
        assert_eq!(runs_as(&server, ROOT, NodeKind::Agent), Some("ann".into()));
    }

    #[test]
    fn an_ordinary_accounts_own_agent_keeps_other_accounts_out_and_roots_does_not() {
        for (own, verdict) in [(ANN, Err(Refusal::Private("ann".into()))), (ROOT, Ok(()))] {
            let server = server_of(own, None);
            server.expect_own_agent();
            server.reopen();
            assert_eq!(server.check(Trust::OtherAccount), verdict);
            assert_eq!(server.check(Trust::Trusted), Ok(()));
            assert_eq!(server.check(Trust::Unknown), Err(Refusal::UnknownAccount));
        }
    }

    #[test]
    fn a_private_server_restarts_private_until_a_node_of_another_kind_registers() {
        let data = tempfile::tempdir().unwrap();
        server_of(ANN, Some(data.path())).expect_own_agent();

        let restarted = server_of(ANN, Some(data.path()));
        assert!(restarted.check(Trust::OtherAccount).is_err());
        restarted.reopen();
        assert!(restarted.check(Trust::OtherAccount).is_ok());
        assert!(server_of(ANN, Some(data.path())).check(Trust::OtherAccount).is_ok());
    }
}
