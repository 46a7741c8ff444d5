//! A web port: its sockets, TLS, its callers' accounts and the limit on connections, whatever routes it serves.

use std::any::Any;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use actix_tls::accept::rustls_0_23::TlsStream;
use actix_web::body::BoxBody;
use actix_web::dev::{Server, ServiceRequest, ServiceResponse};
use actix_web::http::{ConnectionType, StatusCode, header};
use actix_web::middleware::{Next, from_fn};
use actix_web::{App, HttpServer, web};
use heddle_conf::web::{MAX_CONNECTIONS, PROXY_PORT, WebSettings};
use heddle_conf::{Address, ServerSettings};
use heddle_security::tls;
use heddle_wire::peer::Peer;
use heddle_wire::server::Listener;
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::Semaphore;

use crate::login::log_in;
use crate::origin::{Origins, is_localhost};
use crate::rejection::{Reject, reject};

/// Every web port of Heddle's refuses a request that has it.
pub const VIA: &str = "1.1 heddle";
/// Room for every node of a large cluster to connect at once. The system may lower it.
const BACKLOG: u32 = 65_535;
/// Connections over the limit that each thread takes in order to refuse them. Any more wait in the backlog.
const REFUSALS_AT_ONCE: usize = 1000;
/// Longer than any usual time between heartbeats.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
/// How long calls in progress may take once the server has been told to stop.
const SHUTDOWN_SECONDS: u64 = 1;
const USUAL_PROXY_PORT: u16 = 8089;

pub async fn listen(address: &Address) -> io::Result<TcpListener> {
    let address = lookup_host(address.listen_on()).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = Listener::reserve(address)?;
    socket.set_nodelay(true)?;
    socket.listen(BACKLOG)?.into_std()
}

/// The proxy needs a port of its own unless every application's page can have a name of its own.
async fn listen_for_proxy(
    ServerSettings { web, web_address, .. }: &ServerSettings,
) -> io::Result<Option<TcpListener>> {
    let at = |port| Address::plain(&web_address.bind_host, port);
    let has_names =
        web.proxy_domain.is_some() || is_localhost(&web_address.bind_host) && web.certificate.is_none();
    let listening = match web.proxy_port {
        Some(port) => listen(&at(port)).await,
        None if has_names => return Ok(None),
        None => match listen(&at(USUAL_PROXY_PORT)).await {
            Err(_) => listen(&at(0)).await,
            listening => listening,
        },
    };
    let failed = |cause: io::Error| {
        let address = at(web.proxy_port.unwrap_or(0));
        io::Error::new(cause.kind(), format!("cannot listen on {address} ({PROXY_PORT}): {cause}"))
    };
    listening.map(Some).map_err(failed)
}

/// The sockets stay open until it is dropped, so one server can follow another on them.
pub struct WebPort {
    /// Each with whether it speaks TLS.
    sockets: Vec<(TcpListener, bool)>,
    tls: Option<rustls::ServerConfig>,
    max_connections: usize,
    pub origins: Origins,
}

/// Marks a connection that came when the port was full.
struct Surplus(usize);

impl WebPort {
    /// Binds the server's web addresses, and writes the numbers that the system chose back into `settings`.
    pub async fn bind(settings: &mut ServerSettings) -> io::Result<Self> {
        let mut sockets = Vec::new();
        for address in [&mut settings.web_address].into_iter().chain(&mut settings.second_web_address) {
            let key = if address.tls { "webapp.https.address" } else { "webapp.address" };
            let socket = listen(address).await.map_err(|cause| {
                let message = format!("cannot listen on {address} (yarn.resourcemanager.{key}): {cause}");
                io::Error::new(cause.kind(), message)
            })?;
            address.port = socket.local_addr()?.port();
            sockets.push((socket, address.tls));
        }
        let mut origins = Origins { domain: settings.web.proxy_domain.clone(), port: None };
        if let Some(socket) = listen_for_proxy(settings).await? {
            let (port, tls) = (socket.local_addr()?.port(), settings.web.certificate.is_some());
            tracing::info!(port, "browsers get applications' own pages from a second port ({PROXY_PORT})");
            origins.port = Some((port, tls));
            sockets.push((socket, tls));
        }
        Ok(Self { origins, ..Self::on(sockets, &settings.web)? })
    }

    pub fn on(sockets: Vec<(TcpListener, bool)>, settings: &WebSettings) -> io::Result<Self> {
        let certificate = settings.certificate.as_ref().filter(|_| sockets.iter().any(|&(_, tls)| tls));
        let max_connections = settings.max_connections.min(Semaphore::MAX_PERMITS);
        Ok(Self {
            sockets,
            tls: certificate.map(tls::server).transpose()?,
            max_connections,
            origins: Origins::default(),
        })
    }

    pub fn serve(
        &self,
        workers: usize,
        reject: Reject,
        routes: impl Fn(&mut web::ServiceConfig) + Clone + Send + 'static,
    ) -> io::Result<Server> {
        let (limit, permits) = (self.max_connections, Arc::new(Semaphore::new(self.max_connections)));
        let mut server = HttpServer::new(move || {
            App::new().app_data(reject).wrap(from_fn(log_in)).wrap(from_fn(screen)).configure(&routes)
        })
        .on_connect(move |stream, connection| {
            connection.insert(peer_of(stream));
            match permits.clone().try_acquire_owned() {
                Ok(permit) => drop(connection.insert(permit)),
                Err(_) => drop(connection.insert(Surplus(limit))),
            }
        })
        .workers(workers)
        .max_connections(limit + REFUSALS_AT_ONCE)
        .keep_alive(KEEP_ALIVE)
        .shutdown_timeout(SHUTDOWN_SECONDS)
        .disable_signals();
        for (socket, speaks_tls) in &self.sockets {
            server = match (speaks_tls, &self.tls) {
                (false, _) => server.listen(socket.try_clone()?),
                (true, Some(tls)) => server.listen_rustls_0_23(socket.try_clone()?, tls.clone()),
                (true, None) => Err(io::Error::other("HTTPS needs a certificate")),
            }?;
        }
        Ok(server.run())
    }
}

fn peer_of(stream: &dyn Any) -> Peer {
    let under_tls = || Some(stream.downcast_ref::<TlsStream<TcpStream>>()?.get_ref().0);
    stream.downcast_ref::<TcpStream>().or_else(under_tls).map_or(Peer::Unknown, Peer::of)
}

async fn screen(request: ServiceRequest, next: Next<BoxBody>) -> actix_web::Result<ServiceResponse> {
    let fault = if let Some(Surplus(limit)) = request.conn_data() {
        (
            StatusCode::TOO_MANY_REQUESTS,
            format!("The port has {limit} connections already ({MAX_CONNECTIONS})."),
        )
    } else if request.headers().get_all(header::VIA).any(|via| via == VIA) {
        // Its socket is the server's, and its address was chosen by an application.
        (StatusCode::LOOP_DETECTED, "An application's page cannot be one of Heddle's own.".to_owned())
    } else {
        return next.call(request).await;
    };
    let mut response = reject(request, fault);
    response.response_mut().head_mut().set_connection_type(ConnectionType::Close);
    Ok(response)
}
