//! Which tokens an AM has been given on this connection.
//!
//! A new connection starts afresh. The AM then gets some node tokens twice, which does no harm, and one
//! whose reply was lost with the old connection misses none.

use std::sync::Arc;

use heddle_convert::put_node;
use heddle_policy::Millis;
use heddle_policy::container::{Container, Generation, NodeInfo};
use heddle_security::master_keys::MasterKeys;
use heddle_wire::messages as pb;
use rustc_hash::FxHashMap;

use super::Master;

/// The tokens of one reply, other than the containers' own.
pub struct ReplyTokens {
    /// When the containers' tokens expire.
    pub expires: Millis,
    pub node_tokens: Vec<pb::NmToken>,
    pub master_token: Option<pb::Token>,
}

/// What the tokens of a reply are signed from. It is kept for a repeated call, and is far smaller than the tokens.
struct UnsignedTokens {
    expires: Millis,
    nodes: Vec<Arc<NodeInfo>>,
    has_master_token: bool,
}

impl UnsignedTokens {
    fn sign(&self, to: &Master, rings: &MasterKeys) -> ReplyTokens {
        let node_token = |node: &Arc<NodeInfo>| pb::NmToken {
            node_id: put_node(&node.id),
            token: rings.node_token(to.am.attempt(), &node.id, &to.app.owner.user),
        };
        ReplyTokens {
            expires: self.expires,
            node_tokens: self.nodes.iter().map(node_token).collect(),
            master_token: self.has_master_token.then(|| rings.master_token(to.am.attempt())),
        }
    }
}

pub struct IssuedTokens {
    master_key: i32,
    node_key: Option<i32>,
    /// The nodes for which the AM has a token of `node_key`: a bit for each generation, 64 to an entry.
    nodes: FxHashMap<u64, u64>,
    /// With its response id, for when the call is repeated.
    last: Option<(i32, UnsignedTokens)>,
}

impl IssuedTokens {
    pub fn new(master_key: i32) -> Self {
        Self { master_key, node_key: None, nodes: FxHashMap::default(), last: None }
    }

    pub fn for_registration(
        &mut self,
        to: &Master,
        kept: &[Arc<Container>],
        rings: &MasterKeys,
        expires: Millis,
    ) -> ReplyTokens {
        (self.node_key, self.last) = (None, None);
        UnsignedTokens { expires, nodes: self.new_nodes(kept, rings), has_master_token: false }
            .sign(to, rings)
    }

    pub fn for_reply(
        &mut self,
        id: i32,
        to: &Master,
        granted: &[Arc<Container>],
        rings: &MasterKeys,
        expires: Millis,
    ) -> ReplyTokens {
        if let Some((_, unsigned)) = self.last.as_ref().filter(|(last, _)| *last == id) {
            return unsigned.sign(to, rings);
        }
        let newest = rings.master.newest().id();
        let has_master_token = std::mem::replace(&mut self.master_key, newest) != newest;
        let unsigned = UnsignedTokens { expires, nodes: self.new_nodes(granted, rings), has_master_token };
        self.last.insert((id, unsigned)).1.sign(to, rings)
    }

    fn new_nodes(&mut self, containers: &[Arc<Container>], rings: &MasterKeys) -> Vec<Arc<NodeInfo>> {
        let key = rings.node.current().id();
        if self.node_key.replace(key) != Some(key) {
            self.nodes.clear();
        }
        let nodes = containers.iter().map(|container| &container.node);
        nodes.filter(|node| self.is_new(node.generation)).cloned().collect()
    }

    fn is_new(&mut self, Generation(node): Generation) -> bool {
        let (entry, bit) = (self.nodes.entry(node / 64).or_default(), 1 << (node % 64));
        std::mem::replace(entry, *entry | bit) & bit == 0
    }
}
