//! The running server: it loads the settings, opens the ports, starts the actors, and waits for a signal.

mod standby;
mod start;
pub mod watchdog;

use std::cell::Cell;
use std::error::Error;
use std::path::PathBuf;
use std::{env, fs, thread};

use heddle_agent::Agent;
use heddle_api::logs;
use heddle_conf::{HA_ID, Loaded, Source};
use heddle_kerberos::Initiator;
use heddle_rpc::RpcServer;
use heddle_service::{Addresses, Failover, Security};
use heddle_store::disk::DiskStore;
use heddle_store::zookeeper;
use heddle_web::WebPort;
use start::{Startup, StorePlace};
use tokio::signal::unix::{SignalKind, signal};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Returns after SIGTERM or SIGINT.
pub async fn run(mut source: Source, data_dir: Option<PathBuf>, with_agent: bool) -> Outcome {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let was_interrupted = Cell::new(false);
    let mut signalled = std::pin::pin!(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => was_interrupted.set(true),
        }
    });
    let mut loaded = heddle_conf::last_valid::load_or_last_valid(&source)?;
    if let Some(settings) = &loaded.server.ha {
        if with_agent {
            return Err("--agent makes a cluster of one machine. With failover, run `heddle agent` beside the server.".into());
        }
        source.overrides.push((HA_ID.to_owned(), zookeeper::own_id(settings)?));
        loaded = heddle_conf::last_valid::load_or_last_valid(&source)?;
    }
    heddle_service::log_warnings(&loaded);
    heddle_http::install_metrics();

    let state_dir = state_dir(data_dir.clone(), &loaded)?;
    let keeps_own_store = loaded.server.recovers && loaded.server.ha.is_none();
    let disk = state_dir.as_deref().filter(|_| keeps_own_store).map(DiskStore::open).transpose()?;
    let security = Security::open(&loaded, state_dir.as_deref())?;
    if with_agent {
        security.expect_own_agent();
    }
    let mut server = loaded.server.clone();
    let tls = server
        .web
        .is_https_only()
        .then(|| heddle_security::tls::client(&server.web.authorities))
        .transpose()?;
    logs::reach_nodes(tls, security.initiator().cloned().unwrap_or(Initiator::TicketCache));
    let (mut ports, admin_port) = heddle_rpc::Ports::reserve(&mut server)?;
    if server.ha.is_none() {
        ports.listen()?;
    }
    let web_port = WebPort::bind(&mut server).await?;
    // One core is the allocator's.
    let shards = thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
    let mut startup = Startup {
        source,
        loaded,
        addresses: Addresses::of(&server),
        security,
        elector: None,
        shards,
        state_dir,
    };

    let election = server.ha.map(|settings| standby::join_election(settings, &startup.source)).transpose()?;
    startup.elector = election.as_ref().map(|(elector, _)| elector.clone());
    let elector = startup.elector.clone();
    let failover = Failover::new(startup.loaded.clone(), startup.security.clone(), elector.clone());
    let rpc = RpcServer::stand_by(admin_port, failover);
    let (mut place, mut deposed) = (disk.map(|disk| StorePlace::Disk(disk.into())), None);
    if let Some((elector, won)) = election {
        let Some(leadership) = standby::wait(&startup, elector, won, &web_port, &mut signalled).await? else {
            return Ok(());
        };
        place = Some(StorePlace::ZooKeeper(leadership.store?.into(), leadership.lease));
        deposed = Some(leadership.ended);
        ports.listen()?;
        startup.read_files_again();
    }

    let mut agent = None;
    if with_agent {
        let (mut settings, _) = heddle_conf::load_agent(&startup.source)?;
        settings.trackers = vec![startup.addresses.tracker.clone()];
        settings.console = startup.addresses.web.clone();
        agent = Some(Agent::start(settings, data_dir.as_deref()).await?);
    }
    let security = startup.security.clone();
    let (cluster, service) = match (startup.start(place).await, &mut deposed) {
        (Err(why), Some(deposed)) => {
            // ZooKeeper may have failed half way, and another server may do better.
            standby::resign(elector.as_deref(), Some(deposed)).await;
            return standby::step_down(&why.to_string(), &security);
        }
        (started, _) => started?,
    };
    rpc.lead(service.clone(), ports)?;
    actix::spawn(service.clone().roll_keys());
    actix::spawn(service.clone().renew_tokens());
    actix::spawn(service.clone().keep_sharing_labels());
    actix::spawn(service.clone().remove_expired_tokens());
    let web = heddle_http::start(service.clone(), &web_port, shards)?;
    let web_handle = web.handle();
    let mut web = actix::spawn(web);
    actix::spawn(heddle_service::watch_allocation_file(service.clone()));
    actix::spawn(heddle_service::publish_to_timeline(service.clone()));
    service.cluster.watch_this_thread();
    elector.iter().for_each(|elector| elector.declare_active());
    service
        .addresses
        .announce(&format!("serving with the {} scheduler", service.cluster.config().kind.name()));

    // The scheduler carries on without its own node, which may have been decommissioned.
    let work = async {
        if let Some(agent) = &mut agent {
            tracing::error!("{}", agent.serve().await);
        }
        std::future::pending().await
    };
    tokio::select! {
        () = work => {}
        () = signalled => {}
        Some(why) = async { deposed.as_mut()?.await.ok() } => {
            tokio::time::sleep(standby::LAST_REPLIES).await;
            return standby::step_down(&why.to_string(), &security);
        }
        ended = &mut web => return Err(format!("the web server ended by itself: {ended:?}").into()),
    }
    tracing::info!("stopping");
    match &agent {
        // No later server could take the containers over.
        Some(agent) if service.store_figures().is_none() => agent.stop_all_apps().await,
        Some(agent) if was_interrupted.get() => {
            agent
                .stop_containers(|app| service.cluster.app(app).is_some_and(|app| !app.state.is_final()))
                .await
        }
        _ => {}
    }
    if let Err(why) = cluster.stored().await {
        tracing::error!("{why}");
    }
    service.close_history().await;
    standby::resign(elector.as_deref(), deposed.as_mut()).await;
    web_handle.stop(true).await;
    cluster.stop();
    security.audit.flush();
    Ok(())
}

/// A server on a port that the system chooses cannot be found again, so by default it keeps nothing.
pub fn state_dir(given: Option<PathBuf>, loaded: &Loaded) -> Outcome<Option<PathBuf>> {
    let dir = match (given, loaded.server.client_address.port) {
        (Some(dir), _) => dir,
        (None, 0) => return Ok(None),
        (None, port) => {
            let named = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
            let base = named.or_else(|| Some(env::home_dir()?.join(".local/state")));
            base.ok_or("this account has no home: give a folder with --data.")?.join(format!("heddle/{port}"))
        }
    };
    fs::create_dir_all(&dir).map_err(|cause| format!("--data {}: {cause}", dir.display()))?;
    Ok(Some(dir))
}
