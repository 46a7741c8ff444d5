//! Reads the store from each ZooKeeper server in turn, after one has given less than was written.

use heddle_conf::ZooKeeperSettings;
use zookeeper_client::Error;

use super::session;
use super::snapshot::Snapshot;
use super::znodes::Znodes;

/// The copy that matches its checksum, if a server has one. `configured_address` gives the servers' names.
pub async fn find_whole_copy(
    settings: &ZooKeeperSettings,
    configured_address: &str,
    znodes: &Znodes,
    fence: i32,
) -> Option<Snapshot> {
    let ((servers, chroot), (names, _)) =
        (session::servers(&settings.address), session::servers(configured_address));
    let (mut whole, mut lacking) = (None, Vec::new());
    // A lone server has been read already.
    for (server, name) in servers.iter().zip(names).filter(|_| servers.len() > 1) {
        match read_from(settings, &format!("{server}{chroot}"), znodes, fence).await {
            Ok(copy) if copy.is_whole(&copy.digests(znodes), znodes) => whole = Some(copy),
            Ok(_) => lacking.push(name),
            Err(why) => {
                tracing::warn!("the ZooKeeper server {name} cannot be compared with the others: {why}")
            }
        }
    }
    match (&whole, &lacking[..]) {
        (Some(_), [_, ..]) => tracing::error!(
            "ZooKeeper at {} has lost a write, so the store was read from another server. \
             Stop it, empty its version-2 folders and start it again, one server at a time.",
            lacking.join(" and ")
        ),
        (Some(_), []) => tracing::error!("a ZooKeeper server has lost a write, and no longer answers"),
        (None, _) => tracing::warn!(
            "the store does not match its checksum, and is used as it is. \
             Either something other than Heddle has changed it, or ZooKeeper has lost a write."
        ),
    }
    whole
}

async fn read_from(
    settings: &ZooKeeperSettings,
    address: &str,
    znodes: &Znodes,
    fence: i32,
) -> Result<Snapshot, Error> {
    let client = session::open_with_one(settings, address).await?;
    // An old copy matches its checksum too. Unlike `sync`, a write proves that this server is up to date.
    znodes.fenced(&client, fence)?.commit().await?;
    let mut copy = Snapshot::of(znodes);
    copy.read_rest(&client, znodes, || ()).await?;
    Ok(copy)
}
