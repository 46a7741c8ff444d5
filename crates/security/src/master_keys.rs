//! The ResourceManager's master keys, and the tokens that it signs with them.

use heddle_convert::{Wired, put_node};
use heddle_policy::lifecycle::app::AppRecord;
use heddle_policy::{AttemptId, NodeId};
use heddle_wire::keys::KeyRing;
use heddle_wire::messages as pb;
use heddle_wire::tokens::Identifier;

use crate::passes;

#[derive(Clone)]
pub struct MasterKeys {
    pub container: KeyRing,
    pub node: KeyRing,
    pub master: KeyRing,
    /// For the JSON API, which has no way to hand out a new token. It is never replaced.
    pub attempt: KeyRing,
}

impl MasterKeys {
    /// An ApplicationMaster's token for the JSON API.
    pub fn attempt_token(&self, attempt: AttemptId, app: &AppRecord) -> String {
        passes::attempt_token(self.attempt.current(), attempt, app)
    }

    /// The AM fills in the service, and a replacement displaces the old token only if it has none.
    pub fn master_token(&self, attempt: AttemptId) -> pb::Token {
        let identifier = pb::AmRmTokenIdentifier { app_attempt_id: attempt.to_wire(), ..Default::default() };
        identifier.issue(self.master.newest(), String::new())
    }

    pub fn node_token(&self, attempt: AttemptId, node: &NodeId, user: &str) -> pb::Token {
        let identifier = pb::NmTokenIdentifier {
            app_attempt_id: attempt.to_wire(),
            node_id: put_node(node),
            app_submitter: user.to_owned(),
            key_id: 0,
        };
        identifier.issue(self.node.current(), node.to_string())
    }
}
