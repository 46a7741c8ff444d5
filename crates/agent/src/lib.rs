//! The node agent, which stands in for the NodeManager.
//!
//! `tracker` talks to the ResourceManager and `manager` to applications. Both act on the books in `node`.
//! Each accepted container is one task in `container`, which hands it to a `keeper` process.

pub mod account;
mod cache;
mod cgroups;
mod clock;
mod container;
mod folders;
mod health;
pub mod host;
mod journal;
pub mod keeper;
pub mod layout;
mod logs;
mod machine;
mod manager;
mod mark;
mod monitor;
mod node;
mod premises;
mod processes;
mod script;
pub mod services;
mod shuffle;
mod space;
mod tracker;
mod usercache;
pub mod web;

use std::cell::RefCell;
use std::error::Error;
use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use actix_web::dev::ServerHandle;
use cache::Cache;
use cgroups::Cgroups;
use heddle_conf::{Address, AgentSettings, Source};
use heddle_policy::lifecycle::exit;
use heddle_policy::{AppId, NodeId};
use heddle_wire::server::{Limits, Listener};
use host::Host;
use journal::{End, Journal, Ports};
use node::Node;
use premises::Premises;
use tokio::signal::unix::{SignalKind, signal};
use tracker::Tracker;

pub use self::container::is_lost;
pub use self::script::is_variable_name;

pub struct Agent {
    node: Rc<Node>,
    tracker: Tracker,
    web: ServerHandle,
    _locks: Vec<File>,
}

/// `heddle agent`. It returns after SIGTERM or SIGINT, and leaves its containers running.
pub async fn run(source: &Source, data: Option<&Path>) -> Result<(), Box<dyn Error>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (settings, warnings) = heddle_conf::load_agent(source)?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let mut agent = Agent::start(settings, data).await?;
    let refusal = tokio::select! {
        _ = terminate.recv() => None,
        _ = interrupt.recv() => None,
        refusal = agent.serve() => Some(refusal),
    };
    tracing::info!(containers_left_running = agent.node.live().len(), "stopping");
    // A node that unregisters loses its containers, and the output that they left for the shuffle.
    if refusal.is_none() && agent.node.running_apps().is_empty() {
        agent.tracker.unregister().await;
    }
    agent.web.stop(false).await;
    refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
}

impl Agent {
    /// Opens the folders and ports, and takes over what an earlier agent left running.
    pub async fn start(settings: AgentSettings, data: Option<&Path>) -> io::Result<Self> {
        let Premises { layout, journal, locks } = Premises::open(&settings, data)?;
        if settings.expects_log_aggregation {
            tracing::warn!("logs are not aggregated: they stay on this node until they are removed by hand");
        }
        let (name, bind_host) = machine::names(&settings);
        let (calls, pages, ports) = listen(&settings, &bind_host, &journal).await?;
        let size = machine::offered(&settings, &machine::hardware());
        let host = Arc::new(Host {
            node: NodeId { host: name.into(), port: ports.rpc },
            http_port: ports.http,
            settings,
            bind_host,
            layout,
            apps: Default::default(),
            live: Default::default(),
            node_keys: Default::default(),
        });
        let node = Rc::new(Node {
            cache: Cache::open(host.clone()),
            cgroups: open_cgroups(&host),
            services: services::start(&host).await?,
            host: host.clone(),
            journal,
            size: RefCell::new(size),
            trust: Default::default(),
            is_registered: Default::default(),
            has_orders: Default::default(),
            token_clock: Default::default(),
            health: Default::default(),
            usage: Default::default(),
            news: Default::default(),
            apps: Default::default(),
            containers: Default::default(),
            past: Default::default(),
        });
        node.recover();
        health::start(node.clone()).await;
        actix::spawn(space::watch(node.clone()));
        actix::spawn(monitor::run(node.clone()));
        actix::spawn(manager::run(node.clone(), calls));
        let server = web::start(host, pages)?;
        let web = server.handle();
        actix::spawn(server);
        Ok(Self { tracker: Tracker::new(node.clone()), node, web, _locks: locks })
    }

    /// Works until the ResourceManager turns the node away, then empties it and says why.
    pub async fn serve(&mut self) -> String {
        let refusal = format!("the ResourceManager has turned this node away: {}", self.tracker.run().await);
        self.vacate().await;
        refusal
    }

    /// Ends every application here, for when no ResourceManager will ask after them again.
    pub async fn vacate(&self) {
        self.halt(|_| false).await;
    }

    /// Stops every container. What is known of applications that `will_return` stays, to be reported later.
    pub async fn halt(&self, will_return: impl Fn(AppId) -> bool) {
        self.node.is_registered.send_replace(false);
        let apps = self.node.running_apps();
        self.node.stop_all(|_| true, End::new(exit::KILLED_BY_RM, "The node was shut down.")).await;
        for app in apps.into_iter().filter(|&app| !will_return(app)) {
            self.node.end_app(app);
            self.node.remove_files(app).await;
        }
    }
}

/// Opens the RPC and HTTP ports. Where the system is to choose, the ports of the last run come first.
async fn listen(
    settings: &AgentSettings,
    host: &str,
    journal: &Journal,
) -> io::Result<(Listener, TcpListener, Ports)> {
    const RECORD: &str = "ports";
    let last: Ports = journal.load(RECORD).unwrap_or_default();
    let at = |port| Address::plain(host, port);
    let preferred = |port, last| at(if port == 0 { last } else { port });
    let failed = |key: &str, port, cause: io::Error| {
        io::Error::new(
            cause.kind(),
            format!("cannot listen on {} (yarn.nodemanager.{key}): {cause}", at(port)),
        )
    };
    let limits = Limits::with_frame(settings.max_frame);
    let calls = Listener::bind(preferred(settings.port, last.rpc).listen_on(), limits)
        .or_else(|_| Listener::bind(at(settings.port).listen_on(), limits))
        .map_err(|cause| failed("address", settings.port, cause))?;
    let pages = match heddle_web::listen(&preferred(settings.http_port, last.http)).await {
        Err(_) => heddle_web::listen(&at(settings.http_port)).await,
        listening => listening,
    };
    let pages = pages.map_err(|cause| failed("webapp.address", settings.http_port, cause))?;
    let ports = Ports { rpc: calls.address()?.port(), http: pages.local_addr()?.port() };
    journal.save(RECORD, &ports);
    Ok((calls, pages, ports))
}

fn open_cgroups(host: &Host) -> Option<Cgroups> {
    let settings = Some(&host.settings.cgroups).filter(|settings| settings.enabled)?;
    let max_cores = (settings.cpu_percent < 100).then(|| machine::cores_for_containers(settings));
    let opened = Cgroups::open(settings, &format!("heddle-{}-{}", host.node.host, host.node.port), max_cores);
    match &opened {
        Ok(cgroups) => tracing::info!("isolating containers with cgroups version {}", cgroups.version()),
        Err(error) => {
            tracing::warn!(%error, "cannot use cgroups, so CPU is not shared out and the monitor alone limits memory")
        }
    }
    opened.ok()
}
