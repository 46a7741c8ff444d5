//! Whether one user, such as Livy's or Hive's, may act for another.

use std::net::IpAddr;

use heddle_policy::Name;
use heddle_policy::acl::Acl;
use heddle_policy::acl::Identity;

use crate::hosts;

/// Each names the keys to look at.
#[derive(Debug, thiserror::Error)]
pub enum ImpersonationError {
    #[error("User: {real_user} is not allowed to impersonate {user} ({keys})")]
    User { real_user: String, user: Name, keys: String },
    #[error("Unauthorized connection for super-user: {real_user} from IP {from} ({key})")]
    Host { real_user: String, from: IpAddr, key: String },
}

/// `setting` gives the value of a key.
pub async fn check(
    setting: impl Fn(&str) -> Option<String>,
    real_user: &str,
    who: &Identity,
    from: IpAddr,
) -> Result<(), ImpersonationError> {
    // The ResourceManager's own key beats the common one.
    let key = |ending| {
        let own = format!("yarn.resourcemanager.proxyuser.{real_user}.{ending}");
        if setting(&own).is_some() { own } else { format!("hadoop.proxyuser.{real_user}.{ending}") }
    };
    let list = |ending| -> Vec<String> {
        let text = setting(&key(ending)).unwrap_or_default();
        text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
    };
    if !Acl::parse(&format!("{} {}", list("users").join(","), list("groups").join(","))).allows(who) {
        let keys = [key("users"), key("groups")].join(", ");
        return Err(ImpersonationError::User { real_user: real_user.into(), user: who.user.clone(), keys });
    }
    if hosts::cover(&list("hosts"), from).await {
        return Ok(());
    }
    Err(ImpersonationError::Host { real_user: real_user.into(), from, key: key("hosts") })
}
