//! What the owner of the lock does: it shuts out earlier leaders, keeps its lease, and gives it up.
//!
//! Its session carries only small requests, so that none of the store's can delay a renewal.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use zookeeper_client::{Client, CreateMode, Error, Stat};

use super::Elector;
use super::session::{self, retry};
use super::store::{ZooKeeperStore, ZooKeeperStoreError};
use super::versions::{UnusableStore, check_versions};
use super::znodes::Znodes;
use crate::format::ZOOKEEPER_FORMAT;
use crate::{Lease, lease};

const STEP_DOWN_TIMEOUT: Duration = Duration::from_millis(500);
const RENEWALS_PER_SESSION: u32 = 10;
/// How long a leader goes without a renewal before it steps down, in session timeouts. By default ZooKeeper
/// takes a whole one to notice that its own leader hangs.
const WAIT_IN_SESSIONS: u32 = 2;

/// Why a server does not lead.
#[derive(Debug, thiserror::Error)]
pub enum StepDownReason {
    #[error("it was told to step down")]
    Resigned,
    #[error("its lease ran out before ZooKeeper renewed it")]
    LeaseExpired,
    #[error("its lock or its store was taken away")]
    Replaced,
    #[error(transparent)]
    Unusable(#[from] UnusableStore),
    #[error("the store cannot be read: {0}")]
    Store(#[from] ZooKeeperStoreError),
    #[error("ZooKeeper says: {0}")]
    ZooKeeper(#[from] Error),
}

pub struct Leader<'a> {
    elector: &'a Elector,
    znodes: &'a Znodes,
    lease: &'a Lease,
    client: Client,
    fence: i32,
    /// Whether every earlier leader's lease is over.
    has_taken_over: bool,
}

impl<'a> Leader<'a> {
    /// The client's session has the lock.
    pub fn new(elector: &'a Elector, znodes: &'a Znodes, lease: &'a Lease, client: Client) -> Self {
        Self { elector, znodes, lease, client, fence: 0, has_taken_over: false }
    }

    /// Returns with the lease. A store of another format is refused, untouched.
    pub async fn take_over(&mut self) -> Result<ZooKeeperStore, StepDownReason> {
        let is_current = retry(async || check_versions(&self.client, self.znodes).await).await??;
        retry(async || self.lay_out().await).await?;
        self.fence = retry(async || self.raise_fence().await).await?;
        let holder = retry(async || self.become_holder().await).await?;
        let (length, renewed) = retry(async || self.client.get_data(&self.znodes.lease).await).await?;
        sleep(rest_of_lease(&length, holder.ctime - renewed.mtime)).await;
        self.has_taken_over = true;
        self.elector.tell_watchdog(self.client.session_id().0);
        retry(async || self.fence_hadoop().await).await?;
        if !is_current {
            let format = ZOOKEEPER_FORMAT.to_string();
            retry(async || self.client.set_data(&self.znodes.format, format.as_bytes(), None).await).await?;
        }
        retry(async || self.renew().await).await?;
        let mut settings = self.elector.settings.zookeeper.clone();
        settings.session_timeout = self.client.session_timeout();
        Ok(ZooKeeperStore::new(settings, self.znodes.clone(), self.fence, self.lease.clone()))
    }

    /// Lays out an empty store if there is none.
    async fn lay_out(&self) -> Result<(), Error> {
        let Self { client, znodes, .. } = self;
        for folder in [&znodes.root, &znodes.hadoop.root].into_iter().chain(&znodes.hadoop.queue_store) {
            znodes.make_folder(client, folder).await?;
        }
        if client.check_stat(&znodes.format).await?.is_some() {
            return Ok(());
        }
        let (options, mut writer) =
            (znodes.options(&znodes.root, CreateMode::Persistent), client.new_multi_writer());
        writer.add_create(&znodes.format, ZOOKEEPER_FORMAT.to_string().as_bytes(), &options)?;
        for path in [&znodes.fence, &znodes.lease, &znodes.records] {
            writer.add_create(path, &[], &options)?;
        }
        Ok(writer.commit().await.map(drop)?)
    }

    /// Hadoop's own fence: only the leader may make a znode under the root, and every write makes one. The session
    /// that changes the ACL is the one with the lock, so a server that was frozen meanwhile can no longer do so.
    async fn fence_hadoop(&self) -> Result<(), Error> {
        let Self { client, znodes, .. } = self;
        client.set_acl(&znodes.hadoop.root, &znodes.fencing_acl, None).await?;
        client
            .delete(&znodes.hadoop.fencing_lock(), None)
            .await
            .or_else(|why| if why == Error::NoNode { Ok(()) } else { Err(why) })
    }

    /// It names the version that it replaces, so that a try whose reply was lost cannot land after the next.
    async fn raise_fence(&self) -> Result<i32, Error> {
        loop {
            let (_, Stat { version, .. }) = self.client.get_data(&self.znodes.fence).await?;
            match self.client.set_data(&self.znodes.fence, &[], Some(version)).await {
                Err(Error::BadVersion) => {}
                raised => return Ok(raised?.version),
            }
        }
    }

    async fn become_holder(&self) -> Result<Stat, Error> {
        let Self { client, znodes, .. } = self;
        let options = znodes.options(&znodes.holder, CreateMode::Ephemeral);
        loop {
            match client.create(&znodes.holder, &self.elector.lock_data(), &options).await {
                Ok(_) | Err(Error::NodeExists) => {}
                Err(error) => return Err(error),
            }
            match client.check_and_watch_stat(&znodes.holder).await? {
                (Some(stat), _) if self.owns(&stat) => return Ok(stat),
                (Some(_), change) => drop(change.changed().await),
                (None, _) => {}
            }
        }
    }

    fn owns(&self, znode: &Stat) -> bool {
        znode.ephemeral_owner == self.client.session_id().0
    }

    /// A write, since only that proves that a quorum still has the session, and that nobody has led since.
    async fn renew(&self) -> Result<(), Error> {
        // A session outlasts an accepted write by about its timeout. The rest allows for clocks that drift.
        let (asked, length) = (lease::now(), self.client.session_timeout() * 2 / 3);
        let mut writer = self.znodes.fenced(&self.client, self.fence)?;
        writer.add_set_data(&self.znodes.lease, length.as_millis().to_string().as_bytes(), None)?;
        writer.commit().await?;
        self.lease.run_until(asked + length);
        Ok(())
    }

    /// Goes on until the lease holds again, or never will.
    async fn keep_trying_to_renew(&mut self) -> Result<(), StepDownReason> {
        loop {
            let mut outcome = self.renew().await;
            if outcome == Err(Error::SessionExpired) && self.client.state().is_terminated() {
                match session::resume(&self.elector.settings.zookeeper, &self.client).await {
                    Ok(client) => {
                        self.client = client;
                        continue;
                    }
                    Err(error) => outcome = Err(error),
                }
            }
            match outcome {
                Ok(()) if self.lease.holds() => return Ok(()),
                Ok(()) => {}
                Err(Error::BadVersion | Error::NoNode | Error::NoAuth) => {
                    return Err(StepDownReason::Replaced);
                }
                Err(error) if session::is_transient(&error) => sleep(session::RETRY_PAUSE).await,
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Renews the lease, and returns why it cannot. Without a lease the server grants nothing, so it is safe
    /// to wait a while for ZooKeeper to say whether the session has lived.
    pub async fn hold(&mut self) -> StepDownReason {
        let (elector, lease, session_timeout) = (self.elector, self.lease, self.client.session_timeout());
        let set_connected = |it| elector.state.send_modify(|state| state.is_connected = it);
        loop {
            let deadline = lease::now() + session_timeout * WAIT_IN_SESSIONS;
            sleep(session_timeout / RENEWALS_PER_SESSION).await;
            let mut renewal = pin!(self.keep_trying_to_renew());
            let outcome = match timeout(lease.left(), &mut renewal).await {
                Ok(outcome) => outcome,
                Err(_) => {
                    tracing::warn!("ZooKeeper has not renewed the lease. Nothing is granted until it does.");
                    set_connected(false);
                    let late = timeout(deadline.saturating_sub(lease::now()), renewal).await;
                    late.unwrap_or(Err(StepDownReason::LeaseExpired)).inspect(|()| {
                        tracing::info!("ZooKeeper has renewed the lease");
                        set_connected(true);
                    })
                }
            };
            if let Err(why) = outcome {
                return why;
            }
        }
    }

    /// Revokes the lease. Then it tries to spare the others the wait for the lease and the session to end.
    pub async fn step_down(self) {
        self.lease.revoke();
        let elector = self.elector;
        elector.state.send_modify(|state| state.is_active = false);
        let release = async {
            let _ = retry(async || self.clear_lease().await).await;
            session::close(self.client).await;
        };
        let _ = timeout(STEP_DOWN_TIMEOUT, release).await;
        elector.tell_watchdog(0);
    }

    async fn clear_lease(&self) -> Result<(), Error> {
        let Self { client, znodes, .. } = self;
        if self.has_taken_over && client.check_stat(&znodes.holder).await?.is_some_and(|it| self.owns(&it)) {
            client.set_data(&znodes.lease, &[], None).await?;
        }
        Ok(())
    }
}

/// What is left of the last leader's lease. As a rule it ended before that leader's session did, but a
/// session can be closed early, and a ZooKeeper server that fails may not have passed on its last signs of life.
fn rest_of_lease(stated_ms: &[u8], passed_ms: i64) -> Duration {
    let length: u32 = str::from_utf8(stated_ms).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    Duration::from_millis(u64::from(length).saturating_sub(passed_ms.try_into().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_leader_waits_for_what_is_left_of_the_last_lease_and_never_longer() {
        let wait = |stated: &str, passed| rest_of_lease(stated.as_bytes(), passed).as_millis();
        assert_eq!(wait("6666", 666), 6000);
        assert_eq!(wait("6666", 10_000), 0, "the session expired");
        assert_eq!(wait("", 5), 0, "the leader stepped down");
        assert_eq!(wait("6666", -3_600_000), 6666, "ZooKeeper's clock went back");
    }
}
