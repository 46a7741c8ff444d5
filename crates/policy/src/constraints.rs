//! Whether a request may use a node, and if not, why.
//!
//! The three schedulers, gangs, preemption and explanations all ask [`check_node`]. Its answer does not
//! depend on how full the node is or how long the request has waited: each scheduler has its own measure of
//! room, and its own delay, which it applies to the [`Levels`] that it is given.

use crate::asks::Demand;
use crate::container::{Locality, NodeInfo};
use crate::request::Blacklist;
use crate::{Name, Partition, Resources};

/// A node, as a request is checked against it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CandidateNode<'a> {
    info: &'a NodeInfo,
    /// The partition whose requests it serves: its own, or the default one while it is lent.
    serves: Partition,
    honours_relax_locality: bool,
}

impl<'a> CandidateNode<'a> {
    #[inline]
    pub(crate) fn new(info: &'a NodeInfo, serves: Partition) -> Self {
        Self { info, serves, honours_relax_locality: true }
    }

    /// As Hadoop's FIFO scheduler does.
    #[inline]
    pub(crate) fn ignoring_relax_locality(self) -> Self {
        Self { honours_relax_locality: false, ..self }
    }
}

/// Why a request may not use a node, in the order in which the rules are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeRefusal {
    OtherPartition,
    /// The request grows a container on another node.
    OtherNode {
        is_blacklisted: bool,
    },
    /// The app has blacklisted the host or its rack.
    Blacklisted,
    /// `relaxLocality=false` keeps the request to other hosts or racks.
    StrictLocality,
}

/// The levels of locality at which a request may use a node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Levels<'a> {
    /// By [`Locality`]: the size asked for at each level that is open.
    sizes: [Option<&'a Resources>; 3],
    /// Whether the request names any host or rack, and so has something to wait for.
    pub has_preference: bool,
    /// `relaxLocality=false` closes the wider levels, however long the request waits.
    pub is_strict: bool,
    /// The node's rack is named with `relaxLocality=false`, even if with a count of zero.
    is_rack_strict: bool,
}

#[inline]
pub(crate) fn is_blacklisted(blacklist: &Blacklist, node: &NodeInfo) -> bool {
    blacklist.lists(&node.id.host) || blacklist.lists(&node.rack)
}

#[inline]
pub(crate) fn check_node<'a>(
    demand: &'a Demand,
    blacklist: &Blacklist,
    node: CandidateNode<'_>,
) -> Result<Levels<'a>, NodeRefusal> {
    let CandidateNode { info, serves, honours_relax_locality } = node;
    if demand.partition != serves {
        return Err(NodeRefusal::OtherPartition);
    }
    let is_blacklisted = is_blacklisted(blacklist, info);
    if demand.only_on.is_some_and(|generation| generation != info.generation) {
        return Err(NodeRefusal::OtherNode { is_blacklisted });
    }
    if is_blacklisted {
        return Err(NodeRefusal::Blacklisted);
    }

    let has_preference = !demand.places.is_empty();
    let named = |place: &Name| if has_preference { demand.places.get(place) } else { None };
    let named_rack = named(&info.rack);
    let is_rack_strict = honours_relax_locality && named_rack.is_some_and(|rack| !rack.relax);
    // A host counts only while its rack is wanted too.
    let rack = named_rack.filter(|rack| rack.count > 0);
    let host = rack.and_then(|_| named(&info.id.host)).filter(|host| host.count > 0);
    let is_strict = (rack.is_some() && is_rack_strict) || (honours_relax_locality && !demand.any.relax);
    let sizes = [
        host.map(|host| &*host.size),
        rack.filter(|_| !is_rack_strict).map(|rack| &*rack.size),
        (!is_strict && demand.only_on.is_none()).then_some(&demand.any.size),
    ];
    if sizes.iter().all(Option::is_none) {
        return Err(NodeRefusal::StrictLocality);
    }
    Ok(Levels { sizes, has_preference, is_strict, is_rack_strict })
}

impl<'a> Levels<'a> {
    /// Nearest first, each with the size that is asked for there.
    #[inline]
    pub(crate) fn open(&self) -> impl Iterator<Item = (Locality, &'a Resources)> + use<'a> {
        let levels = [Locality::Node, Locality::Rack, Locality::Any].into_iter().zip(self.sizes);
        levels.filter_map(|(locality, size)| Some((locality, size?)))
    }

    /// Closes a level for which the request has not waited long enough.
    #[inline]
    pub(crate) fn close_unless(mut self, level: Locality, has_waited: impl FnOnce() -> bool) -> Self {
        self.sizes[level as usize] = self.sizes[level as usize].filter(|_| has_waited());
        self
    }

    /// The nearest level up to `widest`, for those who try only one: Fair, gangs and preemption. As in Hadoop's
    /// Fair scheduler, a strict rack then keeps the request out even when its count is zero.
    #[inline]
    pub(crate) fn nearest(&self, widest: Locality) -> Option<(Locality, Resources)> {
        let (locality, size) = match self.sizes {
            [Some(size), ..] => (Locality::Node, size),
            _ if self.is_rack_strict => return None,
            [_, Some(size), _] => (Locality::Rack, size),
            [.., size] => (Locality::Any, size?),
        };
        (locality <= widest || !self.has_preference).then_some((locality, *size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NodeId;
    use crate::asks::PendingAsk;
    use crate::container::Generation;

    const SIZE: Resources = Resources::new(1024, 1);

    fn node() -> NodeInfo {
        let id = NodeId { host: "host".into(), port: 1 };
        NodeInfo {
            id,
            generation: Generation(1),
            rack: "/rack".into(),
            http_port: 0,
            takes_work_on_ask: false,
        }
    }

    /// Each place with its count and `relaxLocality`.
    fn demand(relax: bool, places: &[(&str, u32, bool)]) -> Demand {
        let place = |&(name, count, relax): &(&str, _, _)| {
            (name.into(), PendingAsk { size: SIZE.into(), count, relax })
        };
        let places = places.iter().map(place).collect();
        Demand { any: PendingAsk { size: SIZE, count: 1, relax }, places, ..Demand::default() }
    }

    fn levels(demand: &Demand, blacklisted: &[&str]) -> Result<Vec<Locality>, NodeRefusal> {
        let mut blacklist = Blacklist::default();
        blacklist.update(blacklisted.iter().map(|&place| place.into()).collect(), &[]);
        let levels = check_node(demand, &blacklist, CandidateNode::new(&node(), Partition::DEFAULT))?;
        Ok(levels.open().map(|(locality, _)| locality).collect())
    }

    #[test]
    fn each_rule_gives_its_own_refusal() {
        let anywhere = demand(true, &[]);
        assert_eq!(levels(&anywhere, &["other"]), Ok(vec![Locality::Any]));
        assert_eq!(levels(&anywhere, &["host"]), Err(NodeRefusal::Blacklisted));
        assert_eq!(levels(&anywhere, &["/rack"]), Err(NodeRefusal::Blacklisted));
        let labelled = Demand { partition: Partition(1), ..anywhere.clone() };
        assert_eq!(levels(&labelled, &[]), Err(NodeRefusal::OtherPartition));
        let growth = Demand { only_on: Some(Generation(2)), ..anywhere };
        assert_eq!(levels(&growth, &[]), Err(NodeRefusal::OtherNode { is_blacklisted: false }));
        assert_eq!(levels(&demand(false, &[("/other", 1, true)]), &[]), Err(NodeRefusal::StrictLocality));
    }

    #[test]
    fn a_strict_rack_leaves_only_the_hosts_that_are_named() {
        let on_host = demand(true, &[("host", 1, true), ("/rack", 1, false)]);
        assert_eq!(levels(&on_host, &[]), Ok(vec![Locality::Node]));
        let on_neighbour = demand(true, &[("neighbour", 1, true), ("/rack", 1, false)]);
        assert_eq!(levels(&on_neighbour, &[]), Err(NodeRefusal::StrictLocality));
    }

    #[test]
    fn a_strict_rack_with_a_count_of_zero_stops_only_those_who_try_the_nearest_level() {
        let (demand, node) = (demand(true, &[("/rack", 0, false)]), node());
        let levels =
            check_node(&demand, &Blacklist::default(), CandidateNode::new(&node, Partition::DEFAULT))
                .unwrap();
        assert_eq!((levels.open().count(), levels.nearest(Locality::Any)), (1, None));
    }
}
