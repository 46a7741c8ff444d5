//! Lists of hosts, as proxy users and service ACLs have them.

use std::net::IpAddr;

use ipnet::IpNet;

pub async fn cover(hosts: &[String], address: IpAddr) -> bool {
    for host in hosts {
        if stands_for(host, address).await {
            return true;
        }
    }
    false
}

/// Whether `*`, a network, an address or a host name covers this address.
async fn stands_for(host: &str, address: IpAddr) -> bool {
    match host.parse::<IpNet>() {
        Ok(network) => network.contains(&address),
        Err(_) if host == "*" => true,
        Err(_) => {
            tokio::net::lookup_host((host, 0)).await.is_ok_and(|mut all| all.any(|one| one.ip() == address))
        }
    }
}
