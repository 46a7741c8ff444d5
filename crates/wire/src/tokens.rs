//! Issuing and checking the ApplicationMaster, node and container tokens.

use prost::Message;

use crate::keys::{Key, Keys};
use crate::messages::{AmRmTokenIdentifier, ContainerTokenIdentifier, NmTokenIdentifier, Token};
use crate::{RemoteError, exceptions};

/// What a token says about its holder.
pub trait Identifier: Message + Default {
    const KIND: &'static str;

    fn key_id(&mut self) -> &mut i32;

    /// Signs this identifier. `service` is the address at which the token is good.
    fn issue(mut self, key: &Key, service: String) -> Token {
        *self.key_id() = key.id();
        let identifier = self.encode_to_vec();
        Token { password: key.sign(&identifier), identifier, kind: Self::KIND.into(), service }
    }

    /// Reads an identifier and finds the key that it names. Nothing is proved yet.
    fn read<'k>(identifier: &[u8], keys: &'k impl Keys) -> Result<(Self, &'k Key), BadToken> {
        let mut read = Self::decode(identifier).map_err(|_| BadToken::Unreadable(Self::KIND))?;
        let key = keys.find(*read.key_id()).ok_or(BadToken::UnknownKey(Self::KIND))?;
        Ok((read, key))
    }

    /// Reads a token that arrived with its password.
    fn verify(token: &Token, keys: &impl Keys) -> Result<Self, BadToken> {
        let (read, key) = Self::read(&token.identifier, keys)?;
        key.signed(&token.identifier, &token.password).then_some(read).ok_or(BadToken::Forged)
    }
}

impl Identifier for AmRmTokenIdentifier {
    const KIND: &'static str = "YARN_AM_RM_TOKEN";

    fn key_id(&mut self) -> &mut i32 {
        &mut self.key_id
    }
}

impl Identifier for NmTokenIdentifier {
    const KIND: &'static str = "NMToken";

    fn key_id(&mut self) -> &mut i32 {
        &mut self.key_id
    }
}

impl Identifier for ContainerTokenIdentifier {
    const KIND: &'static str = "ContainerToken";

    fn key_id(&mut self) -> &mut i32 {
        &mut self.master_key_id
    }
}

impl ContainerTokenIdentifier {
    /// Whether the holder of `caller` may start this container now, on the node that `caller` names.
    pub fn permits(&self, caller: &NmTokenIdentifier, rm_identifier: i64, now: i64) -> Result<(), BadToken> {
        if self.rm_identifier != rm_identifier {
            Err(BadToken::Foreign("ResourceManager"))
        } else if self.nm_host_addr != format!("{}:{}", caller.node_id.host, caller.node_id.port) {
            Err(BadToken::Foreign("node"))
        } else if self.container_id.app_attempt_id.application_id != caller.app_attempt_id.application_id {
            Err(BadToken::Foreign("application"))
        } else if self.expiry_time_stamp < now {
            Err(BadToken::Expired)
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadToken {
    #[error("The token is not a {0}")]
    Unreadable(&'static str),
    #[error("The {0} was signed with a key that has expired or was never issued here")]
    UnknownKey(&'static str),
    #[error("The token's password is wrong")]
    Forged,
    #[error("The token has expired")]
    Expired,
    #[error("The token belongs to another {0}")]
    Foreign(&'static str),
}

impl From<BadToken> for RemoteError {
    fn from(bad: BadToken) -> Self {
        Self::new(exceptions::INVALID_TOKEN, bad.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::NodeKeys;
    use crate::messages::NodeId;

    fn grant() -> ContainerTokenIdentifier {
        let nm_host_addr = "n1:8041".into();
        ContainerTokenIdentifier {
            nm_host_addr,
            rm_identifier: 17,
            expiry_time_stamp: 600,
            ..Default::default()
        }
    }

    fn caller(host: &str) -> NmTokenIdentifier {
        NmTokenIdentifier { node_id: NodeId { host: host.into(), port: 8041 }, ..Default::default() }
    }

    #[test]
    fn a_token_that_was_altered_or_signed_elsewhere_is_refused() {
        let key = Key::random(-5);
        let keys = NodeKeys::new(key.master().clone());
        let verify = |token: &Token| ContainerTokenIdentifier::verify(token, &keys);
        let token = grant().issue(&key, String::new());
        let mut read = verify(&token).unwrap();

        read.resource.memory = 1 << 20;
        assert_eq!(verify(&Token { identifier: read.encode_to_vec(), ..token }), Err(BadToken::Forged));
        assert_eq!(verify(&grant().issue(&Key::random(-5), String::new())), Err(BadToken::Forged));
        let unknown = verify(&grant().issue(&Key::random(6), String::new()));
        assert_eq!(unknown, Err(BadToken::UnknownKey("ContainerToken")));
    }

    #[test]
    fn a_container_starts_only_in_time_and_where_and_for_whom_it_was_granted() {
        assert_eq!(grant().permits(&caller("n1"), 17, 600), Ok(()));
        assert_eq!(grant().permits(&caller("n1"), 17, 601), Err(BadToken::Expired));
        assert_eq!(grant().permits(&caller("n2"), 17, 0), Err(BadToken::Foreign("node")));
        assert_eq!(grant().permits(&caller("n1"), 18, 0), Err(BadToken::Foreign("ResourceManager")));
        let mut stranger = caller("n1");
        stranger.app_attempt_id.application_id.id = 2;
        assert_eq!(grant().permits(&stranger, 17, 0), Err(BadToken::Foreign("application")));
    }
}
