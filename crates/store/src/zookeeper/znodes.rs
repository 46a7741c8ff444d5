//! The paths in ZooKeeper, and who may use them.

use heddle_conf::HaSettings;
use zookeeper_client::{
    Acl, Acls, AuthId, Client, CreateMode, CreateOptions, Error, MultiWriter, Permission,
};

use crate::hadoop::Layout;

/// How many operations [`Znodes::fenced`] begins a request with.
pub const FENCE_CHECKS: usize = 4;

#[derive(Clone)]
pub struct Znodes {
    pub election: String,
    /// The znode of Hadoop's own elector, so a Java ResourceManager and Heddle never both lead.
    pub lock: String,
    /// A Java ResourceManager writes it just after it has taken the lock.
    pub breadcrumb: String,
    pub hadoop: Layout,
    /// The ACL of Hadoop's root while this server leads.
    pub fencing_acl: Vec<Acl>,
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

pub fn is_hadoops(key: &str) -> bool {
    key.starts_with('/')
}

pub async fn value_of(client: &Client, path: String) -> Result<Option<Vec<u8>>, Error> {
    match client.get_data(&path).await {
        Err(Error::NoNode) => Ok(None),
        found => Ok(Some(found?.0)),
    }
}

pub fn lets_anyone_read(acl: &[Acl]) -> bool {
    acl.iter().any(|entry| entry.scheme() == "world" && entry.permission().has(Permission::READ))
}

impl Znodes {
    /// `fencing_id` is the digest identity that only this server has.
    pub fn of(HaSettings { cluster_id, zookeeper, .. }: &HaSettings, fencing_id: &str) -> Self {
        let others = zookeeper
            .store_acl
            .iter()
            .cloned()
            .map(|[scheme, id, rights]| [scheme, id, rights.replace(['c', 'd'], "")]);
        let own = ["digest", fencing_id, "cd"].map(String::from);
        let fencing_acl =
            acl_of(&zookeeper.root_acl.clone().unwrap_or_else(|| others.chain([own]).collect()));
        let election = format!("{}/{cluster_id}", zookeeper.election_path);
        let root = format!("{}/heddle-{cluster_id}", zookeeper.state_path);
        let [holder, format, fence, lease, records] =
            ["holder", "format", "fence", "lease", "records"].map(|name| format!("{root}/{name}"));
        let lock = format!("{election}/ActiveStandbyElectorLock");
        let (acl, store_acl) = (acl_of(&zookeeper.acl), acl_of(&zookeeper.store_acl));
        let (breadcrumb, hadoop) = (format!("{election}/ActiveBreadCrumb"), Layout::of(zookeeper));
        Self {
            election,
            lock,
            breadcrumb,
            hadoop,
            fencing_acl,
            root,
            holder,
            format,
            fence,
            lease,
            records,
            acl,
            store_acl,
        }
    }

    /// The key of a znode of Hadoop's is its path.
    pub fn record(&self, key: &str) -> String {
        if is_hadoops(key) { key.to_owned() } else { format!("{}/{key}", self.records) }
    }

    pub fn options(&self, path: &str, mode: CreateMode) -> CreateOptions<'_> {
        let is_in =
            |root: &String| path.strip_prefix(root).is_some_and(|it| it.is_empty() || it.starts_with('/'));
        let is_in_store = is_in(&self.root) || is_in(&self.hadoop.root);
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

    /// A request that fails once the lock is gone, or a later leader has raised the fence or taken Hadoop's root.
    pub fn fenced<'a>(&self, client: &'a Client, fence: i32) -> Result<MultiWriter<'a>, Error> {
        let mut writer = client.new_multi_writer();
        writer.add_check_version(&self.fence, fence)?;
        writer.add_check_version(&self.lock, -1)?;
        let fencing_lock = self.hadoop.fencing_lock();
        writer.add_create(&fencing_lock, &[], &self.options(&fencing_lock, CreateMode::Persistent))?;
        writer.add_delete(&fencing_lock, None)?;
        Ok(writer)
    }
}
