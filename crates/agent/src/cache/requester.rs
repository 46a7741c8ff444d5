//! Who asks for a resource, which decides what may be read and which copies may be used.

use std::path::Path;
use std::sync::Arc;

use heddle_convert::Wired;
use heddle_policy::{AppId, ContainerId};
use heddle_wire::messages::{ContainerTokenIdentifier, LocalResourceVisibility as Visibility, Token};
use sha1::{Digest, Sha1};

use super::{CacheKey, PREFIX, Resource};
use crate::account::UnixAccount;
use crate::context::{AppOwner, NmContext};
use crate::layout;
use crate::layout::FILE_CACHE;

#[derive(Clone)]
pub struct Requester {
    pub user: String,
    /// Whether the submitter was authenticated as `user`, and did not merely give that name.
    pub is_authenticated: bool,
    /// The container's.
    pub account: UnixAccount,
    pub tokens: Arc<[Token]>,
    app: AppId,
}

impl Requester {
    pub fn new(
        context: &NmContext,
        owner: &AppOwner,
        token: &ContainerTokenIdentifier,
        own_tokens: &[Token],
    ) -> Self {
        let app = ContainerId::from_wire(token.container_id).app();
        Self {
            user: owner.user.clone(),
            is_authenticated: token.submitter_is_proved == Some(true) || context.security.uses_kerberos(),
            account: owner.account.clone(),
            tokens: context.security.tokens_of(app, own_tokens),
            app,
        }
    }

    pub fn has_rights_of(&self, other: &Self) -> bool {
        (&self.user, self.is_authenticated, &self.tokens)
            == (&other.user, other.is_authenticated, &other.tokens)
    }

    pub fn key(&self, resource: &Resource) -> CacheKey {
        let Resource { timestamp, kind, pattern, visibility, .. } = resource;
        // A name alone must not find what was read with its owner's rights.
        let claim = if self.is_authenticated || *visibility == Visibility::Public { "" } else { "claimed " };
        let hash = Sha1::digest(format!("{claim}{timestamp} {kind:?} {pattern:?} {}", resource.url()));
        let own = layout::user_dir(Path::new(""), &self.user).join(FILE_CACHE);
        match visibility {
            Visibility::Public => Path::new(FILE_CACHE).join(format!("{PREFIX}{hash:x}")),
            Visibility::Private => own.join(format!("{PREFIX}{hash:x}")),
            Visibility::Application => own.join(format!("{PREFIX}{hash:x}-{}", self.app)),
        }
    }
}

#[cfg(test)]
mod tests {
    use heddle_wire::messages::LocalResourceType;

    use super::*;

    #[test]
    fn a_claimed_name_shares_only_public_copies_with_its_proved_owner() {
        let account = UnixAccount::named("root").unwrap();
        let app = AppId { cluster_timestamp: 1, number: 1 };
        let proved =
            Requester { user: "ann".into(), is_authenticated: true, account, tokens: Arc::default(), app };
        let claimed = Requester { is_authenticated: false, ..proved.clone() };
        let is_shared = |visibility| {
            let resource = Resource {
                location: heddle_files::Location::parse("file:///home/ann/note"),
                inline: None,
                name: "note".into(),
                timestamp: 1,
                kind: LocalResourceType::File,
                visibility,
                pattern: None,
            };
            proved.key(&resource) == claimed.key(&resource)
        };
        let all = [Visibility::Public, Visibility::Private, Visibility::Application];
        assert_eq!(all.map(is_shared), [true, false, false]);
    }
}
