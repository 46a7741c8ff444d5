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
use tokio::task::{JoinSet, spawn_local};
use tokio::time::sleep;

use super::Options;
use super::server::{Program, Server, free_ports, own_path};
use crate::runtime::{allow_connections, on_this_thread};
use crate::{Error, process_usage};

/// The size of an empty node's heartbeat.
const MESSAGE: usize = 256;
/// There is nothing to compile or fill.
const LONGEST_WARM_UP: Duration = Duration::from_secs(2);

pub fn serve(port: u16) -> Result<(), Error> {
    let fault = |cause| Error::call("echoing", cause);
    rlimit::increase_nofile_limit(u64::MAX).map_err(fault)?;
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

async fn call_for_ever(mut socket: TcpStream, answered: Rc<Cell<u64>>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut buffer = [0; 2 * MESSAGE];
    loop {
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
}

/// Returns messages per CPU-second of the echoing process.
pub fn measure(options: &Options, folder: &Path) -> Result<f64, Error> {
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
        for socket in sockets {
            callers.spawn_local(call_for_ever(socket, answered.clone()));
        }
        let rate = async {
            sleep(options.warm_up.min(LONGEST_WARM_UP)).await;
            let (before, _) = (process_usage::read(server.pid())?, answered.take());
            sleep(options.duration).await;
            Ok(answered.get() as f64 / (process_usage::read(server.pid())?.cpu_seconds - before.cpu_seconds))
        };
        tokio::select! {
            rate = rate => rate,
            Some(Ok(Err(cause))) = callers.join_next() => Err(fault(cause)),
            Ok(()) = tokio::signal::ctrl_c() => Err(Error::Interrupted),
        }
    })
}
