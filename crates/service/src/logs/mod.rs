//! An application's logs, on its nodes or aggregated. They are read on threads that answer no heartbeats, and none
//! is kept here.

mod aggregated;
mod nodes;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use aggregated::{Aggregated, AggregatedLog};
use futures_util::{StreamExt, stream};
use heddle_actors::cluster::{CallResult, ContainerRun, ErrorKind, exit};
use heddle_api::logs::{self, LogFile, NodeLogs};
use heddle_api::model::{Absence, AppLogs, ContainerLogs, Missing};
use heddle_policy::acl::Acl;
use heddle_policy::{AppId, ContainerId, Name, NodeId};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::apps::ViewableApp;
use crate::authorization::User;
use crate::error::Error;
use crate::service::{Service, blocking};

const NODES_AT_ONCE: usize = 8;
const PATIENCE: Duration = Duration::from_secs(30);
static LISTINGS: Semaphore = Semaphore::const_new(32);
static DOWNLOADS: Semaphore = Semaphore::const_new(64);

/// An application whose logs the caller may read.
#[derive(Clone)]
pub struct ViewableLogs {
    pub id: AppId,
    /// `None` if the server has forgotten it.
    pub app: Option<ViewableApp>,
    owner: Name,
}

impl From<ViewableApp> for ViewableLogs {
    fn from(app: ViewableApp) -> Self {
        Self { id: app.id, owner: app.user().clone(), app: Some(app) }
    }
}

/// Which of an application's containers to tell of.
pub struct Choice {
    /// Empty for all.
    pub containers: BTreeSet<ContainerId>,
    pub offset: usize,
    pub limit: usize,
    pub with_files: bool,
}

#[derive(Clone)]
enum Place {
    Node(NodeLogs),
    Aggregated(AggregatedLog),
}

/// One log file, and where it is.
#[derive(Clone)]
pub struct Found {
    pub container: ContainerId,
    pub file: LogFile,
    place: Place,
}

/// One container on a page of the list.
struct Row {
    id: ContainerId,
    run: Option<ContainerRun>,
    shown: ContainerLogs,
    found: Vec<Found>,
}

impl Service {
    /// The aggregated files of a forgotten application say whose it was, and who else may view it.
    pub async fn viewable_logs(self: &Arc<Self>, user: &User, app: AppId) -> Result<ViewableLogs, Error> {
        let (unknown, settings) =
            match (self.viewable_app(user, app).await, self.loaded().server.log_aggregation.clone()) {
                (Err(unknown), Some(settings)) if unknown.kind == ErrorKind::UnknownApp => {
                    (unknown, settings)
                }
                (known, _) => return Ok(known?.into()),
            };
        let (who, caller) = (user.who(), user.who().user.clone());
        let service = self.clone();
        let search = on_a_thread(move || {
            let mut users =
                aggregated::users(&settings, &heddle_files::User::daemon(service.security.initiator()))?;
            users.sort_by_key(|name| **name != *caller);
            let mut damaged = None;
            for name in users {
                let Aggregated { containers, faults } =
                    Aggregated::load(&settings, &service.reader_for(&name), &name, app);
                if let Some(upload) = containers.into_values().flatten().next() {
                    return Ok(Some((name, upload.file.view_acl().map(Acl::parse))));
                }
                let is_of_app = faults.iter().any(|fault| fault.contains(&format!("/{app}/")));
                damaged = damaged.or(is_of_app.then_some((name, None)));
            }
            Ok::<_, io::Error>(damaged)
        });
        let unread =
            |cause| Error::Node(format!("{unknown} The aggregated logs cannot be searched: {cause}"));
        let (owner, acl) = search.await?.map_err(unread)?.ok_or(unknown)?;
        let config = self.cluster.config();
        if config.acls_enabled
            && *who.user != owner
            && !config.admin_acl.allows(who)
            && !acl.is_some_and(|it| it.allows(who))
        {
            return Err(ErrorKind::Denied
                .because(format!("User {} cannot perform operation VIEW_APP on {app}", who.user))
                .into());
        }
        Ok(ViewableLogs { id: app, app: None, owner: owner.into() })
    }

    pub async fn find_log(
        self: &Arc<Self>,
        app: &ViewableLogs,
        container: ContainerId,
        name: &str,
    ) -> Result<Found, Error> {
        let choice = Choice { containers: [container].into(), offset: 0, limit: 1, with_files: true };
        let (AppLogs { faults, .. }, mut rows) = self.gather(app, choice).await?;
        let row = rows.pop();
        if let Some(found) = row.iter().flat_map(|row| &row.found).find(|found| found.file.name == name) {
            return Ok(found.clone());
        }
        let missing = |why: &str| format!("The logs of {container} are missing. {why}");
        Err(match row.map(|row| row.shown.missing) {
            _ if !faults.is_empty() => Error::Node(missing(&faults.join(" "))),
            Some(Some(Missing { reason: Absence::NodeSilent | Absence::NodeRefused, sentence })) => {
                Error::Node(missing(&sentence))
            }
            Some(Some(why)) => Error::NotFound(missing(&why.sentence)),
            Some(None) => Error::NotFound(format!("{container} has no log called {name}.")),
            None => Error::NotFound(format!("The server knows of no container {container}.")),
        })
    }

    pub async fn list_logs(self: &Arc<Self>, app: &ViewableLogs, choice: Choice) -> CallResult<AppLogs> {
        let (logs, rows) = self.gather(app, choice).await?;
        Ok(AppLogs { containers: rows.into_iter().map(|row| row.shown).collect(), ..logs })
    }

    /// The list, with its containers beside it.
    async fn gather(self: &Arc<Self>, app: &ViewableLogs, choice: Choice) -> CallResult<(AppLogs, Vec<Row>)> {
        let only = choice.containers.first().copied().filter(|_| choice.containers.len() == 1);
        let (runs, forgotten) = match app.app {
            Some(_) => self.container_history(app.id, only).await.map(|it| (it.runs, it.forgotten))?,
            None => Default::default(),
        };
        let ended = app.app.as_ref().is_none_or(|app| app.state.is_final() && app.attempt().state.is_final());
        let is_rolling =
            self.loaded().server.log_aggregation.as_ref().is_some_and(|it| it.roll_interval.is_some());
        let aggregated =
            if ended || is_rolling { self.aggregated(app).await? } else { Aggregated::default() };
        let with_files = choice.with_files;
        let paged = self.render(move |_| (page(runs, &aggregated, &choice), aggregated));
        let ((total, recalled, mut rows), mut aggregated) = paged.await?;

        if with_files {
            let is_on_node = |row: &Row| is_rolling || !aggregated.containers.contains_key(&row.id);
            self.ask_nodes(app, rows.iter_mut().filter(|row| is_on_node(row))).await?;
            // A node may have uploaded meanwhile, or as it left the cluster.
            let is_lost = |row: &Row| row.shown.missing.as_ref().is_some_and(Missing::is_loss);
            if aggregated.faults.is_empty()
                && rows.iter().any(|row| is_lost(row) && !aggregated.containers.contains_key(&row.id))
            {
                aggregated = self.aggregated(app).await?;
            }
            if !aggregated.containers.is_empty() {
                let add = move || {
                    rows.iter_mut().for_each(|row| row.add_aggregated(&mut aggregated));
                    (rows, aggregated)
                };
                (rows, aggregated) = on_a_thread(add).await?;
            }
        }
        let (app, forgotten) = (app.id.to_string(), forgotten.saturating_sub(recalled));
        Ok((
            AppLogs { app, ended, total, forgotten, faults: aggregated.faults, containers: Vec::new() },
            rows,
        ))
    }

    async fn aggregated(&self, app: &ViewableLogs) -> CallResult<Aggregated> {
        let (Some(settings), app) = (self.loaded().server.log_aggregation.clone(), app.clone()) else {
            return Ok(Aggregated::default());
        };
        let reader = self.reader_for(&app.owner);
        on_a_thread(move || Aggregated::load(&settings, &reader, &app.owner, app.id)).await
    }

    /// As whom `owner`'s aggregated logs are read. Under Kerberos the server needs HDFS's leave to act for them.
    fn reader_for(&self, owner: &str) -> heddle_files::User {
        let Some(initiator) = self.security.initiator().cloned() else {
            return heddle_files::User::named(owner);
        };
        let acting_for = self.loaded().server.delegation.is_proxy_user.then(|| owner.to_owned());
        heddle_files::User::Ticket { initiator, acting_for }
    }

    async fn ask_nodes(
        self: &Arc<Self>,
        app: &ViewableLogs,
        rows: impl Iterator<Item = &mut Row>,
    ) -> CallResult<()> {
        let (Some(app), mut rows) = (&app.app, Vec::from_iter(rows)) else { return Ok(()) };
        let mut by_node: BTreeMap<NodeId, Vec<(usize, ContainerRun)>> = BTreeMap::new();
        for (at, run) in rows.iter().enumerate().filter_map(|(at, row)| Some((at, row.run.clone()?))) {
            by_node.entry(run.node.id.clone()).or_default().push((at, run));
        }
        let asking = by_node.into_iter().map(|(node, runs)| {
            let (service, app) = (self.clone(), app.clone());
            on_a_thread(move || {
                let node = nodes::locate(&service, &app, &node);
                (node.clone().ok(), nodes::ask(node, runs))
            })
        });
        let mut answers = stream::iter(asking).buffer_unordered(NODES_AT_ONCE);
        while let Some(answer) = answers.next().await {
            let (node, answer) = answer?;
            for (at, files) in answer {
                match files {
                    Ok(files) => node.iter().for_each(|node| {
                        rows[at].add(files.iter().map(|it| (it.clone(), Place::Node(node.clone()))))
                    }),
                    Err(why) => rows[at].shown.missing = Some(why),
                }
            }
        }
        Ok(())
    }
}

/// How many containers match, how many of all are known only from their aggregated logs, and the page.
fn page(runs: Vec<ContainerRun>, aggregated: &Aggregated, choice: &Choice) -> (usize, u64, Vec<Row>) {
    let mut all: BTreeMap<_, _> = aggregated.containers.keys().map(|&id| (id, None)).collect();
    all.extend(runs.into_iter().map(|run| (run.container, Some(run))));
    let recalled = all.values().filter(|run| run.is_none()).count() as u64;
    all.retain(|id, _| choice.containers.is_empty() || choice.containers.contains(id));
    let row = |(id, run): (ContainerId, Option<ContainerRun>)| {
        let (node, is_am, exit_status) = match &run {
            Some(run) => (run.node.id.to_string(), run.is_am, run.exit_status),
            None => (aggregated.containers[&id][0].node.clone(), id.sequence() == 1, Some(exit::NONE)),
        };
        let shown =
            ContainerLogs { id: id.to_string(), node, is_am, exit_status, files: Vec::new(), missing: None };
        Row { id, run, shown, found: Vec::new() }
    };
    (all.len(), recalled, all.into_iter().skip(choice.offset).take(choice.limit).map(row).collect())
}

impl Row {
    fn add(&mut self, files: impl Iterator<Item = (LogFile, Place)>) {
        self.found.extend(files.map(|(file, place)| Found { container: self.id, file, place }));
        self.found.sort_by(|a, b| a.file.name.cmp(&b.file.name));
        self.shown.files = self.found.iter().map(|found| found.file.clone()).collect();
    }

    fn add_aggregated(&mut self, aggregated: &mut Aggregated) {
        let logs = aggregated.logs(self.id, &self.shown.files);
        // Where the node cannot be asked, what it has not rolled yet is still missing.
        let is_whole = !logs.is_empty() && self.shown.exit_status.is_some();
        self.shown.missing.take_if(|why| is_whole || !logs.is_empty() && !why.is_loss());
        self.add(logs.into_iter().map(|(file, log)| (file, Place::Aggregated(log))));
    }
}

impl Found {
    fn read(&self, part: Range<u64>) -> io::Result<Box<dyn Read + Send>> {
        match &self.place {
            Place::Node(node) => Ok(Box::new(node.read(self.container, &self.file, part))),
            Place::Aggregated(log) => log.read(part),
        }
    }

    /// Keep the permit for as long as the reader.
    pub async fn open(
        &self,
        part: Range<u64>,
    ) -> Result<(Box<dyn Read + Send>, SemaphorePermit<'static>), Error> {
        let (permit, found) = (take_turn(&DOWNLOADS).await?, self.clone());
        blocking(move || found.read(part).map(|reader| (reader, permit))).await?.map_err(unreadable)
    }

    pub async fn tail(&self, bytes: u32) -> Result<Vec<u8>, Error> {
        let (part, found) = (logs::part(self.file.bytes, Some(-i64::from(bytes))), self.clone());
        let read = on_a_thread(move || {
            let mut tail = Vec::new();
            found.read(part)?.read_to_end(&mut tail).map(|_| tail)
        });
        read.await?.map_err(unreadable)
    }
}

fn unreadable(cause: io::Error) -> Error {
    Error::Node(format!("The log cannot be read: {cause}"))
}

async fn take_turn(turns: &'static Semaphore) -> CallResult<SemaphorePermit<'static>> {
    let turn = tokio::time::timeout(PATIENCE, turns.acquire()).await.ok().and_then(Result::ok);
    turn.ok_or_else(|| ErrorKind::Stopping.because("Too many logs are being read. Try again."))
}

async fn on_a_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> CallResult<T> {
    let turn = take_turn(&LISTINGS).await?;
    blocking(move || {
        let _turn = turn;
        work()
    })
    .await
}
