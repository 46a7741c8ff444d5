//! The host names that stand for `_HOST`. Finding them may wait for the resolver.

use std::net::IpAddr;

fn addresses(host: &str) -> Vec<IpAddr> {
    dns_lookup::lookup_host(host).map(Iterator::collect).unwrap_or_default()
}

/// The name itself, and then what its addresses resolve back to, which is what Java's clients use.
pub fn names_of(host: &str) -> Vec<String> {
    let canonical = addresses(host).into_iter().filter_map(|address| dns_lookup::lookup_addr(&address).ok());
    let mut names = vec![host.to_lowercase()];
    for name in canonical.map(|name| name.to_lowercase()) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// It asks no resolver.
pub fn machine_name() -> Option<String> {
    dns_lookup::get_hostname().ok()
}

/// The names of a daemon that is reached at `hosts`, and then those of its machine.
pub fn own_names(hosts: &[&str]) -> Vec<String> {
    let machine = machine_name();
    let hosts = hosts.iter().copied().filter(|host| !matches!(*host, "" | "0.0.0.0" | "::"));
    let mut names = Vec::new();
    for name in hosts.chain(machine.as_deref()).flat_map(names_of) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Whether a caller at this address may be that host.
pub fn is_at(host: &str, address: IpAddr) -> bool {
    let address = address.to_canonical();
    addresses(host).contains(&address)
        || dns_lookup::lookup_addr(&address).is_ok_and(|name| name.eq_ignore_ascii_case(host))
}
