//! Starts the agent's parts, and stops them.

use std::cell::RefCell;
use std::error::Error;
use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use actix_web::dev::ServerHandle;
use heddle_conf::{Address, AgentSettings, Source};
use heddle_policy::lifecycle::exit;
use heddle_policy::{AppId, NodeId};
use heddle_wire::server::{Limits, Listener};
use tokio::signal::unix::{SignalKind, signal};

use crate::agent_dirs::AgentDirs;
use crate::aux_service::AuxService;
use crate::cache::ResourceCache;
use crate::cgroups::Cgroups;
use crate::container_exit::ContainerExit;
use crate::context::NmContext;
use crate::java_services::JavaServices;
use crate::log_aggregation::LogAggregation;
use crate::node_manager::NodeManager;
use crate::report::Reporter;
use crate::security::Security;
use crate::shuffle::Shuffle;
use crate::state_store::{NmStateStore, Ports};
use crate::status_updater::{NodeStatusUpdater, Rejected};
use crate::{
    app_cleanup, clock, container_manager, disk_guard, gpus, hadoop_env, health_checker, label_script,
    log_limit, machine, monitor, recovery, web,
};

pub struct Agent {
    node: Rc<NodeManager>,
    status_updater: NodeStatusUpdater,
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
        agent.status_updater.unregister().await;
    }
    agent.stop_idle_services().await;
    agent.web.stop(false).await;
    refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
}

impl Agent {
    /// Opens the folders and ports, and takes over what an earlier agent left running.
    pub async fn start(mut settings: AgentSettings, data: Option<&Path>) -> io::Result<Self> {
        let AgentDirs { layout, state_store, locks } = AgentDirs::open(&settings, data)?;
        let environment = hadoop_env::read(&settings).await?;
        gpus::discover(&mut settings).await?;
        let (name, bind_host) = machine::names(&settings);
        let security = Security::open(&settings, &name, state_store.folder())?;
        let (rpc_listener, web_listener, ports) = listen(&settings, &bind_host, &state_store).await?;
        let size = machine::node_resources(&settings, &machine::hardware());
        let context = Arc::new(NmContext {
            node_id: NodeId { host: name.into(), port: ports.rpc },
            http_port: ports.http,
            started_at: clock::now(),
            settings,
            security,
            bind_host,
            layout,
            environment,
            apps: Default::default(),
            live: Default::default(),
            node_keys: Default::default(),
        });
        let mut services = start_aux_services(&context).await?;
        let java_services = JavaServices::start(&context, &state_store).await?;
        services.extend(java_services.iter().flat_map(JavaServices::each));
        let node = Rc::new(NodeManager {
            cache: ResourceCache::open(context.clone()),
            cgroups: open_cgroups(&context),
            services,
            java_services,
            log_aggregation: LogAggregation::new(&context),
            label: RefCell::new(context.settings.label.clone()),
            increased: Default::default(),
            context: context.clone(),
            state_store,
            size: RefCell::new(size),
            rm: Default::default(),
            is_registered: Default::default(),
            has_heartbeat_reply: Default::default(),
            token_clock: Default::default(),
            health: Default::default(),
            usage: Default::default(),
            launches: Default::default(),
            heartbeat_now: Default::default(),
            apps: Default::default(),
            containers: Default::default(),
            recently_stopped: Default::default(),
        });
        if let Some(script) = context.settings.label_script.clone() {
            label_script::start(node.clone(), script).await?;
        }
        recovery::recover(&node);
        if let Some(services) = node.java_services.clone() {
            let node = node.clone();
            let note =
                move |error| health_checker::update_health(&node, |health| health.service_error = error);
            actix::spawn(services.supervise(note));
        }
        actix::spawn(app_cleanup::roll_logs(node.clone()));
        if let Some(limit) = context.settings.logs.limit.clone() {
            actix::spawn(log_limit::watch(node.clone(), limit));
        }
        health_checker::start(node.clone()).await;
        actix::spawn(disk_guard::watch(node.clone()));
        actix::spawn(monitor::run(node.clone()));
        actix::spawn(container_manager::run(node.clone(), rpc_listener));
        let server = web::start(context, Reporter::start(node.clone()), web_listener)?;
        let web = server.handle();
        actix::spawn(server);
        Ok(Self { status_updater: NodeStatusUpdater::new(node.clone()), node, web, _locks: locks })
    }

    /// Works until the ResourceManager rejects the node, and then ends every application here.
    pub async fn serve(&mut self) -> Rejected {
        let refusal = self.status_updater.run().await;
        self.stop_all_apps().await;
        app_cleanup::await_uploads(&self.node).await;
        self.status_updater.report_uploads().await;
        refusal
    }

    /// Ends every application here, for when no ResourceManager will ask after them again.
    pub async fn stop_all_apps(&self) {
        self.stop_containers(|_| false).await;
    }

    /// Stops every container. What is known of applications that `will_return` stays, to be reported later.
    pub async fn stop_containers(&self, will_return: impl Fn(AppId) -> bool) {
        self.node.is_registered.send_replace(false);
        let apps = self.node.running_apps();
        self.node.stop_all(|_| true, ContainerExit::new(exit::KILLED_BY_RM, "The node was shut down.")).await;
        for app in apps.into_iter().filter(|&app| !will_return(app)) {
            app_cleanup::end_app(&self.node, app);
            self.node.remove_files(app).await;
        }
        self.stop_idle_services().await;
    }

    /// The JVM outlives the agent only for the sake of applications that still run.
    async fn stop_idle_services(&self) {
        if let Some(services) =
            self.node.java_services.as_ref().filter(|_| self.node.running_apps().is_empty())
        {
            services.stop().await;
        }
    }
}

/// Opens the RPC and HTTP ports. Where the system is to choose, the ports of the last run come first.
async fn listen(
    settings: &AgentSettings,
    bind_host: &str,
    state_store: &NmStateStore,
) -> io::Result<(Listener, TcpListener, Ports)> {
    const RECORD: &str = "ports";
    let last: Ports = state_store.load(RECORD).unwrap_or_default();
    let at = |port| Address::plain(bind_host, port);
    let preferred = |port, last| at(if port == 0 { last } else { port });
    let failed = |key: &str, port, cause: io::Error| {
        io::Error::new(
            cause.kind(),
            format!("cannot listen on {} (yarn.nodemanager.{key}): {cause}", at(port)),
        )
    };
    let limits = Limits::with_frame(settings.max_frame);
    let rpc_listener = match Listener::bind(preferred(settings.port, last.rpc).listen_on(), limits) {
        Err(cause) if settings.port == 0 && last.rpc != 0 => {
            let (address, running) = (at(last.rpc), recovery::left_running(state_store));
            if running > 0 {
                let why = format!(
                    "cannot listen on {address} again: {cause}. On another port this would be a new node, and lose \
                     the containers that still run here ({running}). Free the port, and start the agent again."
                );
                return Err(io::Error::new(cause.kind(), why));
            }
            tracing::warn!("cannot listen on {address} again, so this will be a new node: {cause}");
            Listener::bind(at(0).listen_on(), limits)
        }
        listening => listening,
    };
    let rpc_listener = rpc_listener.map_err(|cause| failed("address", settings.port, cause))?;
    let web_listener = match heddle_web::listen(&preferred(settings.http_port, last.http)).await {
        Err(_) => heddle_web::listen(&at(settings.http_port)).await,
        listening => listening,
    };
    let web_listener = web_listener.map_err(|cause| failed("webapp.address", settings.http_port, cause))?;
    let ports = Ports { rpc: rpc_listener.address()?.port(), http: web_listener.local_addr()?.port() };
    state_store.save(RECORD, &ports);
    Ok((rpc_listener, web_listener, ports))
}

fn open_cgroups(context: &NmContext) -> Option<Cgroups> {
    let settings = Some(&context.settings.cgroups).filter(|settings| settings.enabled)?;
    let max_cores = (settings.cpu_percent < 100).then(|| machine::cores_for_containers(settings));
    let opened = Cgroups::open(
        settings,
        &format!("heddle-{}-{}", context.node_id.host, context.node_id.port),
        max_cores,
        !context.settings.gpus.is_empty(),
    );
    match &opened {
        Ok(cgroups) => tracing::info!("isolating containers with cgroups version {}", cgroups.version()),
        Err(error) => {
            tracing::warn!(%error, "cannot use cgroups, so CPU is not shared out and the monitor alone limits memory")
        }
    }
    opened.ok()
}

/// Call it inside the actix system.
async fn start_aux_services(context: &Arc<NmContext>) -> io::Result<Vec<Rc<dyn AuxService>>> {
    let mut services: Vec<Rc<dyn AuxService>> = Vec::new();
    if let Some(settings) = &context.settings.shuffle {
        services.push(Rc::new(Shuffle::start(context, settings).await?));
    }
    Ok(services)
}
