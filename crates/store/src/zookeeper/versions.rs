//! Whether this release may use what is in ZooKeeper.

use zookeeper_client::{Client, Error};

use super::znodes::{Znodes, value_of};
use crate::FormatError;
use crate::format::{ZOOKEEPER_FORMAT, check_format};
use crate::hadoop::check_version;

/// Why this server must not lead, however often it tries.
#[derive(Debug, thiserror::Error)]
pub enum UnusableStore {
    #[error("the store in ZooKeeper at {root} cannot be opened: {cause}")]
    Format { root: String, cause: FormatError },
    #[error(
        "the Java ResourceManager {0} leads, and these files do not have it keep running applications in ZooKeeper, \
         so taking over would kill them. Set yarn.resourcemanager.recovery.enabled and work-preserving-recovery.enabled \
         to true and store.class to ZKRMStateStore on it, or stop it first."
    )]
    NotShared(String),
}

/// It writes nothing. False for a store of an earlier format, or none.
pub async fn check_versions(client: &Client, znodes: &Znodes) -> Result<Result<bool, UnusableStore>, Error> {
    let own = value_of(client, znodes.format.clone()).await;
    let hadoops = value_of(client, znodes.hadoop.version()).await?;
    let refusal = |root: &str, cause| UnusableStore::Format { root: root.to_owned(), cause };
    if let Some(Err(cause)) = hadoops.as_deref().map(check_version) {
        return Ok(Err(refusal(&znodes.hadoop.root, cause)));
    }
    let format =
        own?.map(|stated| check_format(&String::from_utf8_lossy(&stated), ZOOKEEPER_FORMAT)).transpose();
    Ok(format.map(|it| it == Some(ZOOKEEPER_FORMAT)).map_err(|cause| refusal(&znodes.root, cause)))
}
