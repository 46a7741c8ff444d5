//! What administrators ask of a server about failover, whether it leads or stands by.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use heddle_actors::cluster::CallError;
use heddle_conf::Loaded;
use heddle_security::accounts::{ROOT, Trust};
use heddle_store::zookeeper::{Elector, TransitionError};
use heddle_wire::client::{KerberosLogin, Login, Retry, RmProxy};
use heddle_wire::messages as pb;
use heddle_wire::protocols::failover::GetServiceStatus;

use crate::authorization::require_admin;
use crate::caller::Caller;
use crate::error::Error;
use crate::security::Security;
use crate::service::Service;

const PEER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Failover {
    pub security: Arc<Security>,
    /// `None` unless failover is on.
    elector: Option<Arc<Elector>>,
    /// For as long as it stands by.
    loaded: Arc<Loaded>,
    service: OnceLock<Arc<Service>>,
}

/// An administrator of a server that has failover on.
pub struct FailoverAdmin<'a> {
    failover: &'a Failover,
    elector: &'a Elector,
    /// The user, if it is known only as another account of this machine.
    other_account: Option<String>,
}

pub struct HaStatus {
    pub is_active: bool,
    /// Why it could not become active, if it could not.
    pub not_ready: Option<FailoverError>,
}

#[derive(Debug, thiserror::Error)]
pub enum FailoverError {
    #[error(transparent)]
    Caller(#[from] Error),
    #[error(transparent)]
    NotAdmin(CallError),
    #[error("Failover is not on (yarn.resourcemanager.ha.enabled).")]
    NotEnabled,
    #[error("A standby obeys the account {0} only if yarn.admin.acl names it.")]
    OtherAccount(String),
    #[error("Failover is automatic here, so a transition by hand needs --forcemanual.")]
    NotForced,
    #[error("ZooKeeper cannot be reached.")]
    NoZooKeeper,
    #[error(transparent)]
    Store(CallError),
    #[error(transparent)]
    Transition(#[from] TransitionError),
}

impl Failover {
    pub fn new(loaded: Loaded, security: Arc<Security>, elector: Option<Arc<Elector>>) -> Self {
        Self { security, elector, loaded: Arc::new(loaded), service: OnceLock::new() }
    }

    pub fn is_enabled(&self) -> bool {
        self.elector.is_some()
    }

    pub fn lead(&self, service: Arc<Service>) {
        let _ = self.service.set(service);
    }

    /// `None` while this server stands by.
    pub fn service(&self) -> Option<&Arc<Service>> {
        self.service.get()
    }

    pub async fn authorize(&self, caller: &Caller) -> Result<FailoverAdmin<'_>, FailoverError> {
        self.security.privacy.check(caller.sender.trust).map_err(Error::from)?;
        let loaded = self.service().map_or_else(|| self.loaded.clone(), |service| service.loaded());
        caller.check_protocol(&self.security, &loaded, |acls| &acls.failover).await?;
        let who = caller.identity(&self.security, &loaded).await?;
        require_admin(&loaded.scheduler.admin_acl, &who).map_err(FailoverError::NotAdmin)?;
        Ok(FailoverAdmin {
            failover: self,
            elector: self.elector.as_deref().ok_or(FailoverError::NotEnabled)?,
            other_account: (caller.sender.trust != Trust::Trusted).then(|| who.user.to_string()),
        })
    }
}

impl FailoverAdmin<'_> {
    pub fn status(&self) -> HaStatus {
        let election = self.elector.state();
        let leads = self.failover.service().is_some_and(|service| service.cluster.require_leading().is_ok());
        let not_ready = (!election.is_connected).then_some(FailoverError::NoZooKeeper);
        HaStatus { is_active: election.is_active && leads, not_ready }
    }

    pub fn check_health(&self) -> Result<(), FailoverError> {
        if let Some(service) = self.failover.service() {
            service.cluster.require_store().map_err(FailoverError::Store)?;
        }
        self.status().not_ready.map_or(Ok(()), Err)
    }

    /// The other servers that say they are standbys. A Java ResourceManager that was made active by hand holds no
    /// lock, so only asking shows that it leads.
    async fn standbys(&self) -> Result<Vec<String>, TransitionError> {
        let security = &self.failover.security;
        let login = match security.settings.kerberos.as_ref().zip(security.initiator()) {
            Some((kerberos, initiator)) => {
                let (initiator, server, protections) =
                    (initiator.clone(), kerberos.server.clone(), security.settings.protections);
                KerberosLogin { initiator, server, protections }.into()
            }
            None => Login::User(security.own_user().unwrap_or_default().to_owned()),
        };
        let mut standbys = Vec::new();
        for peer in self.elector.others() {
            let mut proxy = RmProxy::new([peer.admin.to_string()], login.clone(), Retry::once(PEER_TIMEOUT));
            match proxy.call::<GetServiceStatus>(&pb::Empty {}).await.map(|status| status.state()) {
                Ok(pb::HaServiceState::Active) => {
                    return Err(TransitionError::AnotherIsActive(peer.id.clone()));
                }
                Ok(pb::HaServiceState::Standby) => standbys.push(peer.id.clone()),
                Ok(_) => {}
                Err(why) => tracing::warn!("the state of {} is unknown: {why}", peer.id),
            }
        }
        Ok(standbys)
    }

    /// One that `is_forced` is made although failover is automatic.
    pub async fn transition(&self, to_active: bool, is_forced: bool) -> Result<(), FailoverError> {
        let Failover { security, loaded, service, .. } = self.failover;
        // A standby has seen no node, so it cannot tell whether containers run as its account.
        let may_be_private = service.get().is_none() && security.accounts.own != ROOT;
        if let Some(user) = &self.other_account
            && may_be_private
            && loaded.scheduler.admin_acl.everybody
        {
            return Err(FailoverError::OtherAccount(user.clone()));
        }
        if self.elector.settings.is_automatic && !is_forced {
            return Err(FailoverError::NotForced);
        }
        match to_active {
            true => self.elector.become_active(self.standbys().await?).await?,
            false => self.elector.become_standby().await,
        }
        Ok(())
    }
}
