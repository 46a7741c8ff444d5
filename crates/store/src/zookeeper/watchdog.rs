//! Releases the lock of a leader whose process has ended, so that nobody waits for its session to expire.
//!
//! Silence, or a refused connection, may be the network's doing. The end of a pipe on the leader's own machine is the
//! kernel's word that the process is gone.

use std::io::{self, BufRead};

use heddle_conf::HaSettings;
use tokio::time::timeout;
use zookeeper_client::{Client, Error};

use super::session::{self, ConnectTimeout, retry};
use super::through_relay;
use super::znodes::Znodes;

/// Each line of `pipe` is the session with which the server leads, or 0. It returns once the server has ended.
pub async fn release_after_exit(mut settings: HaSettings, pipe: impl BufRead) -> io::Result<()> {
    through_relay(&mut settings)?;
    let last = pipe.lines().try_fold(String::new(), |_, line| line)?;
    let Some(dead) = last.parse().ok().filter(|&session| session != 0) else { return Ok(()) };
    let znodes = Znodes::of(&settings, "");
    let work = async {
        let client = session::open(&settings.zookeeper, ConnectTimeout::Short).await?;
        let outcome = retry(async || release(&client, &znodes, dead).await).await;
        session::close(client).await;
        outcome
    };
    timeout(settings.zookeeper.session_timeout, work).await?.map_err(io::Error::other)
}

/// The holder ends with the session, and the next one comes only after the fence has been raised. So the request
/// fails, as a whole, if the session has expired meanwhile.
async fn release(client: &Client, znodes: &Znodes, dead: i64) -> Result<(), Error> {
    let (_, fence) = client.get_data(&znodes.fence).await?;
    let is_its = async |path| {
        Ok::<_, Error>(client.check_stat(path).await?.is_some_and(|it| it.ephemeral_owner == dead))
    };
    if !is_its(&znodes.holder).await? {
        return Ok(());
    }
    let mut writer = client.new_multi_writer();
    writer.add_set_data(&znodes.fence, &[], Some(fence.version))?;
    writer.add_set_data(&znodes.lease, &[], None)?;
    writer.add_delete(&znodes.holder, None)?;
    if is_its(&znodes.lock).await? {
        writer.add_delete(&znodes.lock, None)?;
    }
    writer.commit().await?;
    tracing::warn!("the leader's process has ended, and its lock is released");
    Ok(())
}
