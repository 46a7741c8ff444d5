//! Whether `hadoop-policy.xml` lets a caller use a protocol.

use std::net::IpAddr;

use heddle_conf::security::ServiceAcl;
use heddle_policy::Name;
use heddle_policy::acl::Identity;
use heddle_wire::{RemoteError, exceptions};

use crate::hosts;

#[derive(Debug, thiserror::Error)]
pub enum NotAuthorized {
    #[error("User {user} is not authorized for this protocol ({name}.acl in hadoop-policy.xml)")]
    User { user: Name, name: String },
    #[error("Host {from} is not authorized for this protocol ({name}.hosts in hadoop-policy.xml)")]
    Host { from: IpAddr, name: String },
}

impl From<NotAuthorized> for RemoteError {
    fn from(refusal: NotAuthorized) -> Self {
        Self::new(exceptions::AUTHORIZATION, refusal.to_string())
    }
}

/// `groups` is awaited only if the lists name any, so that a directory's outage keeps no node out.
pub async fn check(
    acl: &ServiceAcl,
    user: &str,
    groups: impl Future<Output = Vec<Name>>,
    from: IpAddr,
) -> Result<(), NotAuthorized> {
    let is_listed = acl.allowed.everybody || acl.allowed.users.contains(user);
    let needs_groups = !is_listed && !acl.allowed.groups.is_empty() || !acl.blocked.groups.is_empty();
    let who = Identity { user: user.into(), groups: if needs_groups { groups.await } else { Vec::new() } };
    if !acl.allowed.allows(&who) || acl.blocked.allows(&who) {
        return Err(NotAuthorized::User { user: who.user, name: acl.name.clone() });
    }
    if !hosts::cover(&acl.hosts, from).await || hosts::cover(&acl.blocked_hosts, from).await {
        return Err(NotAuthorized::Host { from, name: acl.name.clone() });
    }
    Ok(())
}
