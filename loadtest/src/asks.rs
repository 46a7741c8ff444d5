//! The containers that one master is waiting for, counted by host and rack as Hadoop's own client counts them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use rand::Rng;

use crate::cluster::host_of;
use crate::protocol::{ANY, Ask};

/// A request that names hosts names as many as hold a block of HDFS.
const REPLICAS: usize = 3;
/// One request in so many names hosts.
const ONE_IN: u64 = 3;

pub struct Asks {
    /// The nodes to choose hosts from. With none, no request names any.
    nodes: usize,
    rack_of: fn(usize) -> String,
    /// Oldest first. Each has the nodes that it names.
    requests: VecDeque<Vec<usize>>,
    made: u64,
    counts: BTreeMap<String, u32>,
    changed: BTreeSet<String>,
}

impl Asks {
    pub fn new(nodes: usize, rack_of: fn(usize) -> String) -> Self {
        let (requests, made, counts, changed) = Default::default();
        Self { nodes, rack_of, requests, made, counts, changed }
    }

    /// Adds or withdraws requests until there are `count`, and returns what the server must be told.
    pub fn set(&mut self, count: u32, random: &mut impl Rng) -> Vec<Ask> {
        while self.nodes > 0 && self.requests.len() < count as usize {
            self.made += 1;
            let hosts = if self.made.is_multiple_of(ONE_IN) { REPLICAS.min(self.nodes) } else { 0 };
            let nodes = rand::seq::index::sample(random, self.nodes, hosts).into_vec();
            self.count(&nodes, 1);
            self.requests.push_back(nodes);
        }
        while self.requests.len() > count as usize {
            self.remove(self.requests.len() - 1);
        }
        let ask =
            |location: String| Ask { count: self.counts.get(&location).copied().unwrap_or(0), location };
        mem::take(&mut self.changed)
            .into_iter()
            .map(ask)
            .chain([Ask { location: ANY.into(), count }])
            .collect()
    }

    /// A grant meets a request that names its node, or else the oldest.
    pub fn meet(&mut self, node: usize) {
        self.remove(self.requests.iter().position(|nodes| nodes.contains(&node)).unwrap_or(0));
    }

    /// For a server that has restarted.
    pub fn send_all_again(&mut self) {
        self.changed.extend(self.counts.keys().cloned());
    }

    fn remove(&mut self, position: usize) {
        let nodes = self.requests.remove(position).unwrap_or_default();
        self.count(&nodes, -1);
    }

    fn count(&mut self, nodes: &[usize], change: i32) {
        let racks: BTreeSet<_> = nodes.iter().map(|&node| (self.rack_of)(node)).collect();
        for location in nodes.iter().map(|&node| host_of(node)).chain(racks) {
            match self.counts.get(&location).unwrap_or(&0).saturating_add_signed(change) {
                0 => self.counts.remove(&location),
                count => self.counts.insert(location.clone(), count),
            };
            self.changed.insert(location);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::SmallRng;

    use super::*;

    #[test]
    fn every_third_request_names_three_hosts_and_only_changes_are_sent() {
        let (mut asks, random) = (Asks::new(3, |_| "/r".into()), &mut SmallRng::seed_from_u64(1));
        let counts =
            |asks: Vec<Ask>| asks.into_iter().map(|ask| (ask.location, ask.count)).collect::<Vec<_>>();
        let all = |named, any| {
            [("/r", named), ("127.1.0.1", named), ("127.1.0.2", named), ("127.1.0.3", named), ("*", any)]
                .map(|(location, count)| (location.to_owned(), count))
        };

        assert_eq!(counts(asks.set(6, random)), all(2, 6));
        assert_eq!(counts(asks.set(6, random)), [("*".to_owned(), 6)]);
        asks.meet(1);
        assert_eq!(counts(asks.set(5, random)), all(1, 5));
        assert_eq!(counts(asks.set(0, random)), all(0, 0));
    }
}
