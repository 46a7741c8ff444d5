//! A bare TCP echo on as many connections as there are nodes: what the sockets alone cost.

use std::cell::Cell;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use heddle_wire::server::Listener;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_local};
use tokio::time::sleep;

use super::Options;
use crate::runtime::{allow_connections, interrupted, most_connections, on_this_thread};
use crate::server::{Program, Server, free_ports, own_path};
use crate::timing::CallSchedule;
use crate::{Error, process_usage};

/// The size of an empty node's heartbeat.
const MESSAGE: usize = 256;
/// There is nothing to compile or fill.
const LONGEST_WARM_UP: Duration = Duration::from_secs(2);

pub fn serve(port: u16) -> Result<(), Error> {
    let fault = |cause| Error::call("echoing", cause);
    most_connections()?;
    on_this_thread(async {
        let socket = Listener::reserve((Ipv4Addr::LOCALHOST, port));
        let listener = socket.and_then(|socket| socket.listen(u16::MAX.into())).map_err(fault)?;
        loop {
            spawn_local(echo(listener.accept().await.map_err(fault)?.0));
        }
    })
}

async fn echo(mut socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    // A read that leaves room tells tokio that the socket is drained, which spares a second read.
    let mut buffer = [0; 2 * MESSAGE];
    while let length @ 1.. = socket.read(&mut buffer).await? {
        socket.write_all(&buffer[..length]).await?;
    }
    Ok(())
}

async fn keep_calling(
    mut socket: TcpStream,
    mut schedule: CallSchedule,
    answered: Rc<Cell<u64>>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut buffer = [0; 2 * MESSAGE];
    while schedule.next().await.is_some() {
        socket.write_all(&buffer[..MESSAGE]).await?;
        let mut owed = MESSAGE;
        while owed > 0 {
            match socket.read(&mut buffer).await? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                length => owed = owed.saturating_sub(length),
            }
        }
        answered.set(answered.get() + 1);
    }
    Ok(())
}

pub struct EchoCost {
    pub messages: u64,
    pub cpu_seconds: f64,
}

/// Each connection sends as often as a node heartbeats.
pub fn measure(options: &Options, folder: &Path) -> Result<EchoCost, Error> {
    let ([port], title) = (free_ports()?, "a bare TCP echo");
    options.announce(title);
    allow_connections(options.nodes.into())?;
    let arguments = vec!["echo".into(), port.to_string().into()];
    let server =
        Server::start(&Program { title: title.into(), path: own_path()?, arguments }, folder, &[port])?;
    let fault = |cause| server.with_log_tail(Error::call("calling", cause));
    on_this_thread(async {
        let (answered, mut sockets, mut callers) = (Rc::new(Cell::new(0)), Vec::new(), JoinSet::new());
        for _ in 0..options.nodes {
            sockets.push(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.map_err(fault)?);
        }
        let (interval, stop) = (options.load().time_between_heartbeats(), watch::Sender::new(false));
        for (node, socket) in sockets.into_iter().enumerate() {
            let schedule = CallSchedule::new(interval, (node, options.nodes), stop.subscribe());
            callers.spawn_local(keep_calling(socket, schedule, answered.clone()));
        }
        let rate = async {
            sleep(options.warm_up.min(LONGEST_WARM_UP)).await;
            let (before, _) = (process_usage::read(server.pid())?, answered.take());
            sleep(options.duration).await;
            let cpu_seconds = process_usage::read(server.pid())?.cpu_seconds - before.cpu_seconds;
            Ok(EchoCost { messages: answered.get(), cpu_seconds: cpu_seconds.max(process_usage::ONE_TICK) })
        };
        tokio::select! {
            rate = rate => rate,
            Some(Ok(Err(cause))) = callers.join_next() => Err(fault(cause)),
            error = interrupted() => Err(error),
        }
    })
}
