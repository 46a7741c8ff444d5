//! `heddle import`: from a stopped ResourceManager's `FileSystemRMStateStore` to a store of Heddle's.

use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use heddle_actors::journal::Change;
use heddle_api::text::{counted, plain};
use heddle_conf::Loaded;
use heddle_files::User;
use heddle_kerberos::Initiator;
use heddle_security::groups::Groups;
use heddle_service::takeover::Takeover;
use heddle_store::disk::DiskStore;
use heddle_store::{Backend, Contents, Entry, PendingWrites, RmEpoch};

use super::Outcome;
use super::serve::Daemon;

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// Hadoop's store, as a path or a URI [default: yarn.resourcemanager.fs.state-store.uri]
    #[arg(value_name = "FOLDER")]
    from: Option<String>,
    #[command(flatten)]
    daemon: Daemon,
}

/// Whoever runs a command reads HDFS as themselves.
pub(super) fn caller(loaded: &Loaded) -> User {
    User::daemon(loaded.server.security.kerberos.as_ref().map(|_| &Initiator::TicketCache))
}

pub fn run(Arguments { from, daemon }: Arguments) -> Outcome {
    let (source, data) = daemon.begin()?;
    let loaded = heddle_conf::load(&source)?;
    let (server, types) = (&loaded.server, &loaded.scheduler.types);
    if server.ha.is_some() {
        return Err("with failover, Heddle shares Hadoop's store in ZooKeeper, and imports nothing.".into());
    } else if !server.recovers {
        return Err(
            "yarn.resourcemanager.recovery.enabled is false, so the server would not read a store.".into()
        );
    }
    let mut addresses = server.client_address.to_string().to_socket_addrs().into_iter().flatten();
    if addresses.any(|address| TcpStream::connect_timeout(&address, PROBE_TIMEOUT).is_ok()) {
        return Err(format!(
            "a server still answers at {}. Stop it first, so that its store is final.",
            server.client_address
        )
        .into());
    }
    let from = match from {
        Some(path) if !path.contains(":/") => format!("file://{}", std::path::absolute(path)?.display()),
        given => given.unwrap_or_else(|| server.hadoop_stores.state_folder.clone()),
    };
    let groups = Groups::new(&server.security.groups);
    let takeover = Takeover { source: &source, loaded: &loaded, groups: &groups, user: caller(&loaded) };
    let mut contents = takeover.read_file_store(&from)?;
    actix::System::new().block_on(async {
        takeover.complete_apps(&mut contents).await;
        takeover.take_settings(&mut contents).await
    })?;

    let dir = crate::serve::state_dir(data, &loaded)?.ok_or("give a folder with --data.")?;
    let mut disk = DiskStore::open(&dir)?;
    if !disk.load()?.is_empty() {
        return Err(format!(
            "there is a store {} already. Move it away, or give another --data.",
            disk.place()
        )
        .into());
    }
    let mut report = summary(&contents, &from, &disk.place());
    for (key, why) in &contents.unreadable {
        report += &format!("Left out {}: {}.\n", plain(key), plain(&why.to_string()));
    }
    let mut pending = PendingWrites::new(types, disk.max_record(), &Contents::default());
    entries(contents).for_each(|entry| pending.add(entry));
    disk.commit(&pending.take())?;
    super::print(report.as_bytes())
}

fn summary(contents: &Contents, from: &str, place: &str) -> String {
    let live = contents.apps.iter().filter(|app| app.is_live()).count();
    format!(
        "Imported {} ({live} not ended), {} and {} from {from} to the store {place}.\n",
        counted(contents.apps.len(), "application"),
        counted(contents.delegation.tokens.len(), "delegation token"),
        counted(contents.labels.declared.len(), "label"),
    )
}

fn entries(contents: Contents) -> impl Iterator<Item = Entry> {
    let Contents { run, keys, delegation, labels, apps, .. } = contents;
    let whole = [
        Entry::Imported(run.unwrap_or(RmEpoch { epoch: 0, timestamp: 0 })),
        Entry::Keys(keys),
        Entry::DelegationKeys(delegation.keys),
        Entry::Cluster(Change::Labels(labels.into())),
    ];
    let tokens = delegation
        .tokens
        .into_iter()
        .filter_map(|token| Some(Entry::DelegationToken(token.number()?, Some(token))));
    whole.into_iter().chain(tokens).chain(apps.into_iter().map(|app| Entry::Cluster(Change::App(app.into()))))
}
