//! The election, from becoming a candidate to stepping down. It has a thread of its own, so no load delays it.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use heddle_wire::{Message, messages as pb};
use tokio::sync::oneshot;
use tokio::time::sleep;
use zookeeper_client::{Client, CreateMode, Error};

use super::leader::{Leader, StepDownReason};
use super::session::{self, ConnectTimeout, retry};
use super::store::ZooKeeperStore;
use super::versions::{UnusableStore, check_versions};
use super::znodes::Znodes;
use super::{ElectionState, Elector};
use crate::Lease;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const YIELD_PAUSE: Duration = Duration::from_secs(3);

pub struct Leadership {
    /// Or why this server cannot use the store.
    pub store: Result<ZooKeeperStore, UnusableStore>,
    pub lease: Lease,
    /// Says why it ended, once the lease is revoked.
    pub ended: oneshot::Receiver<StepDownReason>,
}

pub fn start(elector: Arc<Elector>, yields: bool) -> io::Result<oneshot::Receiver<Leadership>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (won, leadership) = oneshot::channel();
    thread::Builder::new()
        .name("election".into())
        .spawn(move || runtime.block_on(run(elector, yields, won)))?;
    Ok(leadership)
}

async fn run(elector: Arc<Elector>, yields: bool, won: oneshot::Sender<Leadership>) {
    let (znodes, lease) = (Znodes::of(&elector.settings, &elector.fencing_id), Lease::default());
    let ((end, ended), mut last_fault) = (oneshot::channel(), None);
    let announce = |store| drop(won.send(Leadership { store, lease: lease.clone(), ended }));
    let mut announce = Some(announce);
    become_candidate_after(&elector, if yields { YIELD_PAUSE } else { Duration::ZERO });
    loop {
        let why = match win(&elector, &znodes).await {
            Err(why) => why,
            Ok(client) => {
                let mut leader = Leader::new(&elector, &znodes, &lease, client);
                let why = tokio::select! {
                    Err(why) = lead(&elector, &mut leader, |store| announce.take().map_or((), |it| it(Ok(store)))) => why,
                    () = elector.withdrawn() => StepDownReason::Resigned,
                };
                leader.step_down().await;
                become_candidate_after(&elector, YIELD_PAUSE);
                why
            }
        };
        elector.state.send_replace(ElectionState::default());
        match why {
            _ if announce.is_none() => break drop(end.send(why)),
            StepDownReason::Unusable(why) => break announce.take().map_or((), |it| it(Err(why))),
            _ if last_fault == Some(why.to_string()) => {}
            _ => {
                tracing::warn!("not leading: {why}. ZooKeeper is at {}.", elector.configured_address);
                last_fault = Some(why.to_string());
            }
        }
        sleep(RETRY_PAUSE).await;
    }
    // The store's calls still run here.
    std::future::pending().await
}

fn become_candidate_after(elector: &Arc<Elector>, pause: Duration) {
    if elector.settings.is_automatic {
        let elector = elector.clone();
        elector.is_candidate.send_replace(false);
        tokio::spawn(async move {
            sleep(pause).await;
            elector.is_candidate.send_replace(true);
        });
    }
}

/// Follows who leads, until the session that it returns has the lock.
async fn win(elector: &Elector, znodes: &Znodes) -> Result<Client, StepDownReason> {
    let client = session::open(&elector.settings.zookeeper, ConnectTimeout::Short).await?;
    retry(async || check_versions(&client, znodes).await).await??;
    retry(async || znodes.make_folder(&client, &znodes.election).await).await?;
    let mut is_candidate = elector.is_candidate.subscribe();
    loop {
        if *is_candidate.borrow_and_update() {
            // If the reply is lost, the lock's owner tells what came of it.
            let options = znodes.options(&znodes.lock, CreateMode::Ephemeral);
            match retry(async || client.create(&znodes.lock, &elector.lock_data(), &options).await).await {
                Ok(_) | Err(Error::NodeExists) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let (_, change) = retry(async || client.check_and_watch_stat(&znodes.lock).await).await?;
        let (crumb, crumb_change) =
            retry(async || client.check_and_watch_stat(&znodes.breadcrumb).await).await?;
        let (leader, lock) = match retry(async || client.get_data(&znodes.lock).await).await {
            Ok((lock_data, stat)) => {
                (pb::ActiveRmInfo::decode(&*lock_data).ok().map(|info| info.rm_id), Some(stat))
            }
            Err(Error::NoNode) if *is_candidate.borrow() => continue,
            Err(Error::NoNode) => (None, None),
            Err(error) => return Err(error.into()),
        };
        let has_lock = lock.is_some_and(|lock| lock.ephemeral_owner == client.session_id().0);
        let crumb = crumb.filter(|crumb| !has_lock && lock.is_some_and(|lock| crumb.mzxid > lock.czxid));
        if let Some((java, crumb)) = leader.as_ref().zip(crumb) {
            if !elector.settings.shares_store {
                return Err(UnusableStore::NotShared(java.clone()).into());
            } else if elector.standbys.lock().drain(..).any(|standby| standby == *java) {
                replace_lock(elector, &client, znodes, crumb.version).await?;
                continue;
            }
        }
        let is_java = crumb.is_some();
        elector.state.send_replace(ElectionState {
            is_connected: true,
            leader,
            is_java,
            has_lock,
            is_active: false,
        });
        if has_lock {
            tracing::info!(id = elector.id, "won the election");
            return Ok(client);
        }
        tokio::select! {
            _ = change.changed() => {}
            _ = crumb_change.changed() => {}
            _ = is_candidate.changed() => {}
        }
    }
}

/// A Java ResourceManager that was made a standby by hand keeps its lock, and would take it again if it were free.
async fn replace_lock(
    elector: &Elector,
    client: &Client,
    znodes: &Znodes,
    crumb_version: i32,
) -> Result<(), Error> {
    let mut writer = client.new_multi_writer();
    writer.add_check_version(&znodes.breadcrumb, crumb_version)?;
    writer.add_delete(&znodes.lock, None)?;
    writer.add_create(
        &znodes.lock,
        &elector.lock_data(),
        &znodes.options(&znodes.lock, CreateMode::Ephemeral),
    )?;
    // The lock's owner tells what came of it.
    drop(writer.commit().await);
    Ok(())
}

/// The server answers as a standby until the store is read, however long that takes.
async fn lead(
    elector: &Elector,
    leader: &mut Leader<'_>,
    hand_over: impl FnOnce(ZooKeeperStore),
) -> Result<Infallible, StepDownReason> {
    let mut store = leader.take_over().await?;
    let mut holding = pin!(leader.hold());
    tokio::select! {
        why = &mut holding => return Err(why),
        read = store.read(&elector.configured_address) => read?,
    }
    hand_over(store);
    Err(holding.await)
}
