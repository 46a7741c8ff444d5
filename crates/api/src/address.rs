//! Which addresses the server calls on the word of an AM or a node.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

/// No AM lives at a link-local address, and a cloud machine's credentials do.
fn may_fetch(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !address.is_link_local() && !address.is_multicast(),
        IpAddr::V6(address) => !address.is_unicast_link_local() && !address.is_multicast(),
    }
}

/// The address to call for a name that an AM or a node has given. The one that is checked is the one called.
pub fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    let addresses = (host.trim_matches(['[', ']']), port).to_socket_addrs()?;
    let allowed = addresses.filter(|address| may_fetch(address.ip())).min_by_key(SocketAddr::is_ipv6);
    allowed.ok_or_else(|| io::Error::other("link-local and multicast addresses are refused"))
}
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_addresses_are_refused_in_either_spelling() {
        let allowed = |text: &str| may_fetch(text.parse().unwrap());
        assert!(["127.0.0.1", "10.1.2.3", "::1"].into_iter().all(allowed));
        assert!(!["169.254.0.1", "::ffff:169.254.0.1", "fe80::1"].into_iter().any(allowed));
    }
}
