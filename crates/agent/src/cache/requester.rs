//! Who asks for a resource, which decides what may be read and which copies may be used.

use std::path::Path;

use heddle_convert::Wired;
use heddle_policy::{AppId, ContainerId};
use heddle_wire::messages::{ContainerTokenIdentifier, LocalResourceVisibility as Visibility};
use sha1::{Digest, Sha1};

use super::{Key, PREFIX, Resource};
use crate::account::Account;
use crate::host::Tenant;
use crate::layout;
use crate::layout::FILE_CACHE;

#[derive(Clone)]
pub struct Requester {
    pub user: String,
    /// Whether the submitter was shown to be `user`, and did not merely give that name.
    pub is_proved: bool,
    /// The container's.
    pub account: Account,
    app: AppId,
}

impl Requester {
    pub fn new(tenant: &Tenant, grant: &ContainerTokenIdentifier) -> Self {
        Self {
            user: tenant.user.clone(),
            is_proved: grant.submitter_is_proved == Some(true),
            account: tenant.account.clone(),
            app: ContainerId::from_wire(grant.container_id).app(),
        }
    }

    pub fn has_rights_of(&self, other: &Self) -> bool {
        (&self.user, self.is_proved) == (&other.user, other.is_proved)
    }

    pub fn key(&self, resource: &Resource) -> Key {
        let Resource { timestamp, kind, pattern, visibility, .. } = resource;
        // A name alone must not find what was read with its owner's rights.
        let claim = if self.is_proved || *visibility == Visibility::Public { "" } else { "claimed " };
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
        let account = Account::named("root").unwrap();
        let app = AppId { cluster_timestamp: 1, number: 1 };
        let proved = Requester { user: "ann".into(), is_proved: true, account, app };
        let claimed = Requester { is_proved: false, ..proved.clone() };
        let is_shared = |visibility| {
            let resource = Resource {
                origin: "file://".into(),
                path: "/home/ann/note".into(),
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
