//! Asks the kernel which account owns the other end of a TCP connection.
//!
//! It is one lookup in the kernel's table of sockets (`sock_diag(7)`), whatever their number.

use std::cell::Cell;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

/// Who is at the other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// The account on this machine that has this user id.
    Account(u32),
    /// Somebody on this machine whom the kernel does not name, as when they have hung up already.
    Unknown,
    /// Another machine.
    Remote,
}

impl Peer {
    /// Ask once, when the connection is accepted. It does not block.
    pub fn of(socket: impl AsFd) -> Self {
        let Ok((here, there)) = ends(socket.as_fd()) else { return Self::Unknown };
        // A caller chooses its own address, so one that reaches loopback is local whatever it has chosen.
        let is_local = here.ip().is_loopback() || there.ip().is_loopback() || here.ip() == there.ip();
        match look_up(there, here) {
            // Once a connection is reset, another may take its addresses, and be the one that was found.
            Ok(Some(Self::Account(_))) if ends(socket.as_fd()).is_err() => Self::Unknown,
            Ok(Some(peer)) => peer,
            Ok(None) | Err(_) if is_local => Self::Unknown,
            Ok(None) | Err(_) => Self::Remote,
        }
    }

    /// Fails where the kernel names nobody, as in a sandbox that forbids netlink sockets.
    pub fn check_support() -> io::Result<()> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let caller = TcpStream::connect(listener.local_addr()?)?;
        match look_up(caller.local_addr()?, caller.peer_addr()?)? {
            Some(Self::Account(_)) => Ok(()),
            _ => Err(io::Error::other("the kernel has no tcp_diag")),
        }
    }
}

/// This end and the other, with IPv4 addresses that were mapped into IPv6 made plain.
fn ends(socket: BorrowedFd<'_>) -> io::Result<(SocketAddr, SocketAddr)> {
    let plain = |address| match SocketAddr::try_from(address)? {
        SocketAddr::V6(address) if address.ip().to_ipv4_mapped().is_none() => Ok(address.into()),
        address => io::Result::Ok(SocketAddr::new(address.ip().to_canonical(), address.port())),
    };
    Ok((plain(net::getsockname(socket)?)?, plain(net::getpeername(socket)?.ok_or(Errno::NOTCONN)?)?))
}

/// The owner of the socket at `from` that is connected to `to`. `None` if this machine has no such socket.
fn look_up(from: SocketAddr, to: SocketAddr) -> io::Result<Option<Peer>> {
    thread_local! {
        /// Kept, so that a process that is short of file descriptors still knows its callers.
        static KERNEL: Cell<Option<OwnedFd>> = const { Cell::new(None) };
    }
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let open = || net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol);
    let kernel = KERNEL.take().map_or_else(open, Ok)?;
    // The kernel has queued its answer by the time that `send` returns.
    net::send(&kernel, &diag_request(from, to), SendFlags::DONTWAIT)?;
    let mut answer = [0; 512];
    let (length, _) = net::recv(&kernel, &mut answer[..], RecvFlags::DONTWAIT)?;
    KERNEL.set(Some(kernel));
    read_diag_reply(&answer[..length])
}

// From linux/netlink.h, linux/sock_diag.h and net/tcp_states.h.
const NLM_F_REQUEST: u16 = 1;
const NLMSG_ERROR: u16 = 2;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const IPPROTO_TCP: u8 = 6;
const TCP_ESTABLISHED: u8 = 1;
const TCP_FIN_WAIT1: u8 = 4;
const TCP_FIN_WAIT2: u8 = 5;
const TCP_LISTEN: u8 = 10;

/// An `nlmsghdr`, then an `inet_diag_req_v2`.
fn diag_request(from: SocketAddr, to: SocketAddr) -> Vec<u8> {
    const LENGTH: u32 = 72;
    const ANY_STATE: [u8; 4] = [0xff; 4];
    const NO_COOKIE: [u8; 8] = [0xff; 8];
    let padded = |address: SocketAddr| match address.ip() {
        IpAddr::V4(address) => (u128::from(address.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(address) => address.octets(),
    };
    let (family, interface) = match from {
        SocketAddr::V4(_) => (AddressFamily::INET, 0),
        SocketAddr::V6(from) => (AddressFamily::INET6, from.scope_id()),
    };
    let fields: [&[u8]; _] = [
        &LENGTH.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
        &[family.as_raw() as u8, IPPROTO_TCP, 0, 0],
        &ANY_STATE,
        &from.port().to_be_bytes(),
        &to.port().to_be_bytes(),
        &padded(from),
        &padded(to),
        &interface.to_ne_bytes(),
        &NO_COOKIE,
    ];
    fields.concat()
}

/// An `nlmsghdr`, then an `inet_diag_msg` or an error's number.
fn read_diag_reply(answer: &[u8]) -> io::Result<Option<Peer>> {
    const KIND: usize = 4;
    const ERROR: usize = 16;
    const STATE: usize = 17;
    const UID: usize = 80;
    const INODE: usize = 84;
    fn field<const N: usize>(answer: &[u8], at: usize) -> io::Result<[u8; N]> {
        answer.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    if u16::from_ne_bytes(field(answer, KIND)?) == NLMSG_ERROR {
        let error = io::Error::from_raw_os_error(i32::from_ne_bytes(field(answer, ERROR)?).saturating_neg());
        return if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) };
    }
    let ([state], uid) = (field(answer, STATE)?, u32::from_ne_bytes(field(answer, UID)?));
    // A socket that its process has closed has no inode, and the kernel may give its owner as root.
    let is_held = field(answer, INODE)? != [0; 4];
    Ok(match state {
        // For want of the connection, the kernel offers whoever listens on the caller's port.
        TCP_LISTEN => None,
        TCP_ESTABLISHED | TCP_FIN_WAIT1 | TCP_FIN_WAIT2 if is_held => Some(Peer::Account(uid)),
        _ => Some(Peer::Unknown),
    })
}

#[cfg(test)]
mod tests {
    use std::net::Shutdown;

    use super::*;

    fn me() -> Peer {
        Peer::Account(rustix::process::geteuid().as_raw())
    }

    /// The caller's end, and the accepted one.
    fn connection(listen_on: &str, dial: &str) -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind((listen_on, 0)).unwrap();
        let caller = TcpStream::connect((dial, listener.local_addr().unwrap().port())).unwrap();
        (caller, listener.accept().unwrap().0)
    }

    #[test]
    fn a_local_caller_is_named_however_its_address_is_spelled() {
        Peer::check_support().unwrap();
        let mut pairs = vec![("127.0.0.1", "127.0.0.1"), ("127.3.2.1", "127.3.2.1")];
        if TcpListener::bind("[::1]:0").is_ok() {
            let mapped = "::ffff:127.0.0.1";
            pairs.extend([("::1", "::1"), (mapped, "127.0.0.1"), ("127.0.0.1", mapped), (mapped, mapped)]);
        }
        for (listen_on, dial) in pairs {
            let (_caller, accepted) = connection(listen_on, dial);
            assert_eq!(Peer::of(&accepted), me(), "{dial} to {listen_on}");
        }
    }

    #[test]
    fn a_caller_that_has_finished_sending_is_named_and_one_that_has_closed_is_not() {
        let (caller, accepted) = connection("127.0.0.1", "127.0.0.1");
        caller.shutdown(Shutdown::Write).unwrap();
        assert_eq!(Peer::of(&accepted), me());
        drop(caller);
        assert_eq!(Peer::of(&accepted), Peer::Unknown);
    }

    #[test]
    fn a_caller_that_has_reset_its_connection_is_not_named() {
        let (caller, accepted) = connection("127.0.0.1", "127.0.0.1");
        net::sockopt::set_socket_linger(&caller, Some(std::time::Duration::ZERO)).unwrap();
        drop(caller);
        assert_eq!(Peer::of(&accepted), Peer::Unknown);
    }

    #[test]
    fn whoever_listens_on_the_callers_port_is_not_taken_for_the_caller() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert_eq!(look_up(listener.local_addr().unwrap(), "127.0.0.1:1".parse().unwrap()).unwrap(), None);
    }
}
