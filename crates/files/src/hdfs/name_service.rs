//! Where the NameNodes of a file system are, and what their tokens are called.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use crate::{Location, Site};

const DEFAULT_PORT: u16 = 8020;
const ADDRESS: &str = "dfs.namenode.rpc-address";
const WITH_FAILOVER: &str = "ha-hdfs:";

#[derive(Clone)]
pub(super) struct NameService {
    /// Without a port for one with failover.
    pub authority: String,
    /// Each with its id and its address. A single NameNode's id is empty.
    pub namenodes: Vec<(String, Option<String>)>,
}

fn with_port(address: &str) -> String {
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if has_port { address.to_owned() } else { format!("{address}:{DEFAULT_PORT}") }
}

fn resolve(address: &str) -> Vec<SocketAddr> {
    with_port(address).to_socket_addrs().map(Iterator::collect).unwrap_or_default()
}

impl NameService {
    pub fn find<'a>(setting: impl Fn(&str) -> Option<&'a str>, authority: &str) -> io::Result<Self> {
        if authority.is_empty() {
            return Err(io::Error::other("it names no NameNode, and neither does fs.defaultFS"));
        }
        let ids = setting(&format!("dfs.ha.namenodes.{authority}")).unwrap_or_default().split(',');
        let namenode =
            |id: &str| (id.to_owned(), setting(&format!("{ADDRESS}.{authority}.{id}")).map(with_port));
        let namenodes: Vec<_> = ids.map(str::trim).filter(|id| !id.is_empty()).map(namenode).collect();
        if !namenodes.is_empty() {
            return Ok(Self { authority: authority.to_owned(), namenodes });
        }
        let address = with_port(setting(&format!("{ADDRESS}.{authority}")).unwrap_or(authority));
        Ok(Self { authority: address.clone(), namenodes: vec![(String::new(), Some(address))] })
    }

    /// The one that has issued a token for `service`.
    pub fn of_token<'a>(setting: impl Fn(&str) -> Option<&'a str>, service: &str) -> io::Result<Self> {
        let name = service.strip_prefix(WITH_FAILOVER);
        let found = Self::find(setting, name.unwrap_or(service))?;
        match name {
            Some(name) if !found.has_failover() => {
                Err(io::Error::other(format!("dfs.ha.namenodes.{name:.200} is not set")))
            }
            _ => Ok(found),
        }
    }

    fn has_failover(&self) -> bool {
        self.namenodes.iter().any(|(id, _)| !id.is_empty())
    }

    pub fn addresses(&self) -> impl Iterator<Item = &String> {
        self.namenodes.iter().filter_map(|(_, address)| address.as_ref())
    }

    /// The services under which its tokens may be filed. Hadoop's default, which is the first, has IPv4 addresses.
    pub fn token_services(&self) -> Vec<String> {
        let mut resolved: Vec<_> = self.addresses().flat_map(|address| resolve(address)).collect();
        resolved.sort_by_key(SocketAddr::is_ipv6);
        let logical = self.has_failover().then(|| format!("{WITH_FAILOVER}{}", self.authority));
        let named = self.addresses().map(|address| address.to_lowercase());
        logical.into_iter().chain(resolved.iter().map(SocketAddr::to_string)).chain(named).collect()
    }

    /// Whether the site's own files name each of its NameNodes.
    pub fn is_of(&self, site: &Site) -> bool {
        let default = Location::parse(site.get("fs.defaultFS").unwrap_or_default()).authority;
        let listed =
            site.values.iter().filter(|(key, _)| key.starts_with(ADDRESS)).map(|(_, address)| &**address);
        let is_logical = site.get(&format!("dfs.ha.namenodes.{default}")).is_some();
        let own: Vec<_> = listed.chain(Some(&*default).filter(|_| !is_logical)).collect();
        self.addresses().all(|address| {
            let is_same = |known: &&str| resolve(known).iter().any(|it| it.to_string() == *address);
            own.iter().any(|known| with_port(known) == *address) || own.iter().any(is_same)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(site: &Site, authority: &str) -> NameService {
        NameService::find(|key| site.get(key), authority).unwrap()
    }

    #[test]
    fn spaces_between_namenodes_and_a_missing_port_are_as_in_hadoop() {
        let site =
            Site::of(&[("dfs.ha.namenodes.pair", "nn1, nn2,\n"), ("dfs.namenode.rpc-address.one", "host")]);
        let pair = find(&site, "pair");
        assert_eq!(
            (&*pair.authority, pair.namenodes),
            ("pair", vec![("nn1".into(), None), ("nn2".into(), None)])
        );
        assert_eq!(
            ["one", "other", "other:9000"].map(|it| find(&site, it).authority),
            ["host:8020", "other:8020", "other:9000"]
        );
    }

    #[test]
    fn a_token_names_its_name_service_or_its_address_and_only_the_sites_own_count_as_known() {
        let site = Site::of(&[
            ("fs.defaultFS", "hdfs://pair"),
            ("dfs.ha.namenodes.pair", "a"),
            ("dfs.namenode.rpc-address.pair.a", "127.0.0.1:9000"),
        ]);
        assert_eq!(find(&site, "pair").token_services()[..2], ["ha-hdfs:pair", "127.0.0.1:9000"]);
        let is_known =
            |service| NameService::of_token(|key| site.get(key), service).map(|it| it.is_of(&site)).ok();
        assert_eq!(
            ["ha-hdfs:pair", "127.0.0.1:9000", "127.0.0.1:9001", "ha-hdfs:other"].map(is_known),
            [Some(true), Some(true), Some(false), None]
        );
    }
}
