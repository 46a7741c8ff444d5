//! The ResourceManager's master keys, and the tokens that it signs with them.

use heddle_convert::{Wired, put_node};
use heddle_policy::lifecycle::app::{AppDetails, AppRecord, AttemptRecord};
use heddle_policy::{AttemptId, NodeId};
use heddle_wire::keys::{Key, KeyRing};
use heddle_wire::tokens::Identifier;
use heddle_wire::{Message, messages as pb};

use crate::passes;

#[derive(Clone)]
pub struct MasterKeys {
    pub container: KeyRing,
    pub node: KeyRing,
    pub master: KeyRing,
    /// For the JSON API, which has no way to hand out a new token. It is never replaced.
    pub attempt: KeyRing,
}

/// The key with which an AM checks its clients' tokens. It follows from the attempt, unless Hadoop has chosen it.
pub fn client_to_am_key(attempt_key: &Key, attempt: &AttemptRecord, app: &AppDetails) -> Vec<u8> {
    let text = format!("client-to-am {} {} {}", attempt.id, app.submitted, app.owner.user);
    attempt.client_key.as_deref().map_or_else(|| attempt_key.sign(text.as_bytes()), Vec::from)
}

impl MasterKeys {
    /// An ApplicationMaster's token for the JSON API.
    pub fn attempt_token(&self, attempt: AttemptId, app: &AppRecord) -> String {
        passes::attempt_token(self.attempt.current(), attempt, app)
    }

    pub fn client_to_am_token(&self, app: &AppRecord, client: &str) -> pb::Token {
        let bytes = client_to_am_key(self.attempt.current(), app.attempt(), &app.details);
        let (key, attempt) = (Key::new(pb::MasterKey { key_id: 0, bytes }), app.attempt().id);
        let identifier =
            pb::ClientToAmTokenIdentifier { app_attempt_id: attempt.to_wire(), client_name: client.into() };
        let identifier = identifier.encode_to_vec();
        pb::Token {
            password: key.sign(&identifier),
            identifier,
            kind: "YARN_CLIENT_TOKEN".into(),
            service: String::new(),
        }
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
