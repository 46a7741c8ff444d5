//! SASL and TLS towards ZooKeeper, which the client library has only with headers and code that Heddle does not build.
//!
//! The library is given a port on loopback for each server. Each of its connections is passed on under TLS, and logged
//! in before the library learns that it is open.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use heddle_conf::{ZooKeeperSasl, ZooKeeperSettings};
use heddle_kerberos::Initiator;
use heddle_security::daemon_login::find_principal;
use heddle_wire::peer::Peer;
use heddle_wire::sasl::Protections;
use heddle_wire::sasl::gssapi::ClientExchange;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use super::session;

const DEFAULT_PORT: u16 = 2181;
const SASL_OPERATION: i32 = 102;
const MAX_HANDSHAKE_FRAME: u32 = 1 << 20;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

struct Relay {
    tls: Option<TlsConnector>,
    sasl: Option<(ZooKeeperSasl, Initiator)>,
    patience: Duration,
}

struct Server {
    host: String,
    port: u16,
    last_fault: Mutex<String>,
}

/// Returns the address for the library. `reached_at` are this server's host names.
pub fn start(settings: &ZooKeeperSettings, reached_at: &[&str]) -> io::Result<String> {
    if settings.sasl.is_none() && settings.tls.is_none() {
        return Ok(settings.address.clone());
    }
    let tls = settings
        .tls
        .as_ref()
        .map(|tls| heddle_security::tls::stream_client(&tls.authorities, tls.key_store.as_ref()));
    let log_in = |sasl: ZooKeeperSasl| {
        let initiator = Initiator::Keytab {
            principal: find_principal(&sasl.own, reached_at)?,
            keytab: sasl.own.keytab.clone(),
        };
        io::Result::Ok((sasl, initiator))
    };
    let relay = Arc::new(Relay {
        tls: tls.transpose()?.map(|config| Arc::new(config).into()),
        sasl: settings.sasl.clone().map(log_in).transpose()?,
        patience: settings.session_timeout,
    });
    let (servers, chroot) = session::servers(&settings.address);
    let (runtime, mut ports) =
        (tokio::runtime::Builder::new_current_thread().enable_all().build()?, Vec::new());
    for server in servers {
        let split = server.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = split.unwrap_or((server, DEFAULT_PORT));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        ports.push(listener.local_addr()?.to_string());
        let server =
            Server { host: host.trim_matches(['[', ']']).to_owned(), port, last_fault: Mutex::default() };
        runtime.spawn(relay.clone().accept(listener, Arc::new(server)));
    }
    std::thread::Builder::new()
        .name("zookeeper".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(ports.join(",") + chroot)
}

async fn read_frame(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = Some(from.read_u32().await?).filter(|&length| length <= MAX_HANDSHAKE_FRAME);
    let mut frame =
        vec![0; length.ok_or_else(|| io::Error::other("it does not speak ZooKeeper's protocol"))? as usize];
    from.read_exact(&mut frame).await.map(|_| frame)
}

async fn write_frame(to: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    to.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).await?;
    to.flush().await
}

/// The request has an id, the operation and a counted token. The reply has the id, a zxid, an error and a token.
async fn exchange(server: &mut (impl AsyncRead + AsyncWrite + Unpin), token: &[u8]) -> io::Result<Vec<u8>> {
    let head = [0, SASL_OPERATION, token.len() as i32].map(i32::to_be_bytes).concat();
    write_frame(server, &[&head, token].concat()).await?;
    let reply = read_frame(server).await?;
    match reply.get(12..16) {
        Some([0, 0, 0, 0]) => Ok(reply.get(20..).unwrap_or_default().into()),
        _ => Err(io::Error::other("it has refused the Kerberos login")),
    }
}

impl Relay {
    async fn accept(self: Arc<Self>, listener: TcpListener, server: Arc<Server>) -> io::Result<()> {
        let (listener, own) =
            (tokio::net::TcpListener::from_std(listener)?, rustix::process::geteuid().as_raw());
        loop {
            match listener.accept().await {
                // Another account would be given this server's rights.
                Ok((local, _)) if Peer::of(&local) == Peer::Account(own) => {
                    drop(tokio::spawn(self.clone().serve(local, server.clone())))
                }
                Ok(_) => {}
                Err(_) => sleep(ACCEPT_PAUSE).await,
            }
        }
    }

    async fn serve(self: Arc<Self>, mut local: TcpStream, server: Arc<Server>) {
        let Server { host, port, last_fault } = &*server;
        let outcome = async {
            let socket = timeout(self.patience, TcpStream::connect((&**host, *port))).await??;
            socket.set_nodelay(true).and(local.set_nodelay(true))?;
            let Some(tls) = &self.tls else { return self.pass_on(&mut local, socket, host).await };
            let name = host.clone().try_into().map_err(io::Error::other)?;
            self.pass_on(&mut local, timeout(self.patience, tls.connect(name, socket)).await??, host).await
        };
        let fault = outcome.await.err().map(|cause| cause.to_string()).unwrap_or_default();
        if std::mem::replace(&mut *last_fault.lock(), fault.clone()) != fault && !fault.is_empty() {
            tracing::warn!("cannot use ZooKeeper at {host}:{port}: {fault}");
        }
    }

    async fn pass_on(
        &self,
        local: &mut TcpStream,
        mut server: impl AsyncRead + AsyncWrite + Unpin,
        host: &str,
    ) -> io::Result<()> {
        if let Some((sasl, initiator)) = &self.sasl {
            let open = async {
                let (mut login, mut token) = ticket(sasl, initiator, host).await?;
                write_frame(&mut server, &read_frame(local).await?).await?;
                let reply = read_frame(&mut server).await?;
                // A session that has expired gets a timeout of 0, and its connection ends.
                while reply.get(4..8) != Some(&[0; 4]) {
                    let challenge = exchange(&mut server, &token).await?;
                    if login.has_chosen() {
                        break;
                    }
                    token = login.respond(&challenge).map_err(io::Error::other)?;
                }
                write_frame(local, &reply).await
            };
            timeout(self.patience, open).await??;
        }
        // The library notices the end, and says so where it matters.
        drop(copy_bidirectional(local, &mut server).await);
        Ok(())
    }
}

async fn ticket(
    sasl: &ZooKeeperSasl,
    initiator: &Initiator,
    host: &str,
) -> io::Result<(ClientExchange, Vec<u8>)> {
    static TURNS: Semaphore = Semaphore::const_new(4);
    let (server, initiator, host, turn) =
        (sasl.server.clone(), initiator.clone(), host.to_owned(), TURNS.acquire().await);
    let fetched = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        initiator.initiate_at(&server, &host)
    });
    let (target, context, token) = fetched.await?.map_err(io::Error::other)?;
    Ok((ClientExchange::new(target, context, Protections::default()), token))
}
