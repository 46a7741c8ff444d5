//! The paths in ZooKeeper, and who may use them.

use heddle_conf::HaSettings;
use zookeeper_client::{
    Acl, Acls, AuthId, Client, CreateMode, CreateOptions, Error, MultiWriter, Permission,
};

/// How many operations [`Znodes::fenced`] begins a request with.
pub const FENCE_CHECKS: usize = 2;

#[derive(Clone)]
pub struct Znodes {
    pub election: String,
    /// The znode of Hadoop's own elector, so a Java ResourceManager and Heddle never both lead.
    pub lock: String,
    pub root: String,
    /// Ephemeral, like the lock. It outlasts a lock that is deleted by hand, until its leader has stopped.
    pub holder: String,
    pub format: String,
    /// Each new leader raises its version.
    pub fence: String,
    /// Holds the milliseconds for which its last write lets the leader go on. Empty once it has stopped.
    pub lease: String,
    /// Each write of records raises its version.
    pub records: String,
    acl: Vec<Acl>,
    pub store_acl: Vec<Acl>,
}

fn acl_of(entries: &[[String; 3]]) -> Vec<Acl> {
    let rights = [
        ('r', Permission::READ),
        ('w', Permission::WRITE),
        ('c', Permission::CREATE),
        ('d', Permission::DELETE),
        ('a', Permission::ADMIN),
    ];
    let acl = entries.iter().map(|[scheme, id, letters]| {
        let granted = rights.iter().filter(|(letter, _)| letters.contains(*letter));
        Acl::new(granted.fold(Permission::NONE, |all, &(_, right)| all | right), AuthId::new(scheme, id))
    });
    acl.collect()
}

pub fn lets_anyone_read(acl: &[Acl]) -> bool {
    acl.iter().any(|entry| entry.scheme() == "world" && entry.permission().has(Permission::READ))
}

impl Znodes {
    pub fn of(HaSettings { cluster_id, zookeeper, .. }: &HaSettings) -> Self {
        let election = format!("{}/{cluster_id}", zookeeper.election_path);
        let root = format!("{}/heddle-{cluster_id}", zookeeper.state_path);
        let [holder, format, fence, lease, records] =
            ["holder", "format", "fence", "lease", "records"].map(|name| format!("{root}/{name}"));
        let lock = format!("{election}/ActiveStandbyElectorLock");
        let (acl, store_acl) = (acl_of(&zookeeper.acl), acl_of(&zookeeper.store_acl));
        Self { election, lock, root, holder, format, fence, lease, records, acl, store_acl }
    }

    pub fn record(&self, key: &str) -> String {
        format!("{}/{key}", self.records)
    }

    pub fn options(&self, path: &str, mode: CreateMode) -> CreateOptions<'_> {
        let is_in_store =
            path.strip_prefix(&self.root).is_some_and(|it| it.is_empty() || it.starts_with('/'));
        mode.with_acls(Acls::new(if is_in_store { &self.store_acl } else { &self.acl }))
    }

    /// It looks first, since ZooKeeper refuses even to create what exists where one may not create.
    pub async fn make_folder(&self, client: &Client, path: &str) -> Result<(), Error> {
        for end in path.match_indices('/').skip(1).map(|(at, _)| at).chain([path.len()]) {
            let folder = &path[..end];
            if matches!(client.check_stat(folder).await, Ok(Some(_)) | Err(Error::NoAuth)) {
                continue;
            }
            match client.create(folder, &[], &self.options(folder, CreateMode::Persistent)).await {
                Ok(_) | Err(Error::NodeExists) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// A request that fails once a later leader has raised the fence, or the lock is gone.
    pub fn fenced<'a>(&self, client: &'a Client, fence: i32) -> Result<MultiWriter<'a>, Error> {
        let mut writer = client.new_multi_writer();
        writer.add_check_version(&self.fence, fence)?;
        writer.add_check_version(&self.lock, -1)?;
        Ok(writer)
    }
}
