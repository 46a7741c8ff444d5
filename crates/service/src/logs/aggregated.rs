//! Finds an application's logs in the remote folder. Every call blocks.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use heddle_api::logs::LogFile;
use heddle_conf::LogAggregationSettings;
use heddle_files::logs::{self, Log, NodeFile};
use heddle_files::{Cancel, FileStatus, FileSystem, Location, Site, User};
use heddle_policy::{AppId, ContainerId};
use parking_lot::Mutex;

/// A reader is waiting, and may still have the logs that are on nodes.
const PATIENCE: Duration = Duration::from_secs(10);
/// The files' indexes are dropped when they hold more containers than this.
const MAX_CACHED_CONTAINERS: usize = 200_000;

#[derive(Default)]
struct Cache {
    files: HashMap<(String, PathBuf, FileStatus), Arc<NodeFile>>,
    containers: usize,
}

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

/// One node's upload.
#[derive(Clone)]
pub(super) struct Upload {
    files: Arc<dyn FileSystem>,
    pub file: Arc<NodeFile>,
    /// As `host:port`.
    pub node: String,
}

#[derive(Default)]
pub(super) struct Aggregated {
    /// Each one's uploads, oldest first.
    pub containers: BTreeMap<ContainerId, Vec<Upload>>,
    /// A sentence for each file or folder that could not be read.
    pub faults: Vec<String>,
}

#[derive(Clone)]
pub(super) struct AggregatedLog {
    upload: Upload,
    log: Log,
}

impl AggregatedLog {
    pub(super) fn read(&self, part: Range<u64>) -> io::Result<Box<dyn Read + Send>> {
        self.upload.file.read(&*self.upload.files, &self.log, part)
    }
}

fn fault(place: impl std::fmt::Display, cause: &io::Error) -> String {
    format!(
        "The aggregated logs in {place} cannot be read: {:.500}.",
        cause.to_string().trim_end_matches('.')
    )
}

fn children(files: &dyn FileSystem, folder: &Path) -> io::Result<Vec<(PathBuf, FileStatus)>> {
    match files.children(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        listed => listed,
    }
}

fn site(settings: &LogAggregationSettings) -> io::Result<Site> {
    Ok(Site::load(&settings.file_systems)?.waiting_at_most(PATIENCE))
}

/// The users who have a folder there. Only they can own an application that the server has forgotten.
pub(super) fn users(settings: &LogAggregationSettings, daemon: &User) -> io::Result<Vec<String>> {
    let (site, mut users) = (site(settings)?, Vec::new());
    for dir in &settings.dirs {
        let root = site.resolve(Location::parse(&dir.root))?;
        let files = site.open(&root, daemon, &Cancel::default())?;
        let folders = children(&*files, &root.path)?.into_iter().filter(|(_, status)| status.is_folder);
        users.extend(folders.filter_map(|(path, _)| Some(path.file_name()?.to_str()?.to_owned())));
    }
    users.sort();
    users.dedup();
    Ok(users)
}

impl Aggregated {
    pub(super) fn load(settings: &LogAggregationSettings, reader: &User, owner: &str, app: AppId) -> Self {
        let (mut all, mut seen) = (Self::default(), Vec::new());
        // A node runs nothing for a name that could lead to another folder.
        for dir in settings.dirs.iter().filter(|_| !(matches!(owner, "." | "..") || owner.contains('/'))) {
            let mut add_all = || {
                let site = site(settings)?;
                let root = site.resolve(Location::parse(&dir.root))?;
                let files = site.open(&root, reader, &Cancel::default())?;
                for path in
                    logs::app_dirs(&root.path, owner, &dir.suffix, settings.older_suffix.as_deref(), app)
                {
                    let folder = Location { path, ..root.clone() };
                    if !seen.contains(&folder) {
                        all.add_folder(&files, &folder, owner, app)?;
                        seen.push(folder);
                    }
                }
                Ok(())
            };
            if let Err(cause) = add_all() {
                all.faults.push(fault(&dir.root, &cause));
            }
        }
        all.faults.dedup();
        all
    }

    fn add_folder(
        &mut self,
        files: &Arc<dyn FileSystem>,
        folder: &Location,
        owner: &str,
        app: AppId,
    ) -> io::Result<()> {
        let mut listing = children(&**files, &folder.path)?;
        listing.sort_by(|(a, first), (b, second)| (first.modified_ms, a).cmp(&(second.modified_ms, b)));
        for entry @ (path, _) in listing.iter().filter(|(_, status)| !status.is_folder) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if !logs::is_upload(&name) {
                continue;
            }
            match open(&**files, folder, entry, &listing, app) {
                // A user may have made a link to another's folder.
                Ok(file) if file.owner().is_some_and(|own| own != owner) => {}
                Ok(file) => {
                    let upload = Upload { files: files.clone(), file, node: logs::node_of(&name) };
                    upload
                        .file
                        .containers()
                        .for_each(|id| self.containers.entry(id).or_default().push(upload.clone()));
                }
                Err(cause) if cause.kind() == ErrorKind::TimedOut => return Err(cause),
                Err(cause) => self.faults.push(fault(format!("{folder}/{name}"), &cause)),
            }
        }
        Ok(())
    }

    /// A container's logs, beside those that its node still has. Earlier ones of the same name end in `~1`, `~2`, and so on.
    pub(super) fn logs(
        &mut self,
        container: ContainerId,
        on_node: &[LogFile],
    ) -> Vec<(LogFile, AggregatedLog)> {
        let mut by_name = BTreeMap::<String, Vec<AggregatedLog>>::new();
        for upload in self.containers.get(&container).into_iter().flatten() {
            match upload.file.logs(&*upload.files, container) {
                Ok(logs) => logs.into_iter().for_each(|log| {
                    by_name
                        .entry(log.name.clone())
                        .or_default()
                        .push(AggregatedLog { upload: upload.clone(), log });
                }),
                Err(cause) => self.faults.push(fault(upload.file.path().display(), &cause)),
            }
        }
        let mut all = Vec::new();
        for (name, mut versions) in by_name {
            let local = on_node.iter().find(|file| file.name == name);
            versions.pop_if(|last| local.is_some_and(|file| file.bytes == last.log.bytes));
            let latest = versions.len() + usize::from(local.is_some());
            for (number, found) in (1..).zip(versions) {
                let name = if number == latest { name.clone() } else { format!("{name}~{number}") };
                let file = LogFile {
                    is_aggregated: true,
                    ..LogFile::new(name, found.log.bytes, found.log.modified)
                };
                all.push((file, found));
            }
        }
        all
    }
}

fn open(
    files: &dyn FileSystem,
    folder: &Location,
    entry: &(PathBuf, FileStatus),
    listing: &[(PathBuf, FileStatus)],
    app: AppId,
) -> io::Result<Arc<NodeFile>> {
    let key = (folder.origin(), entry.0.clone(), entry.1);
    if let Some(file) = CACHE.lock().files.get(&key) {
        return Ok(file.clone());
    }
    let file = Arc::new(NodeFile::open(files, entry, listing, app)?);
    // What can be read of a file that a NodeManager is appending to changes while its length does not.
    if !listing.iter().any(|(path, _)| path.to_string_lossy().ends_with("-checksum")) {
        let mut cache = CACHE.lock();
        if cache.containers > MAX_CACHED_CONTAINERS {
            *cache = Cache::default();
        }
        cache.containers += 1 + file.containers().len();
        cache.files.insert(key, file.clone());
    }
    Ok(file)
}
