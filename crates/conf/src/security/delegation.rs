//! The server's own delegation tokens, and its care of applications' tokens.

use heddle_policy::Millis;

use crate::file_systems::FileSystemSettings;
use crate::reader::ConfReader;
use crate::rm_keys::RM;

const ONE_DAY: Millis = 86_400_000;

#[derive(Clone, Debug)]
pub struct DelegationSettings {
    pub renew_interval: Millis,
    pub max_lifetime: Millis,
    pub key_interval: Millis,
    /// Whether the web port takes them.
    pub are_good_over_http: bool,
    /// Whether an application's tokens are cancelled even if it has asked to keep them.
    pub always_cancels: bool,
    /// Whether HDFS lets the server act for users, and so fetch new tokens for them.
    pub is_proxy_user: bool,
    /// How long before its last day a token is replaced.
    pub replaces_before: Millis,
    pub max_settings_bytes: usize,
    pub file_systems: FileSystemSettings,
}

impl Default for DelegationSettings {
    fn default() -> Self {
        Self {
            renew_interval: ONE_DAY,
            max_lifetime: 7 * ONE_DAY,
            key_interval: ONE_DAY,
            are_good_over_http: true,
            always_cancels: false,
            is_proxy_user: false,
            replaces_before: 3 * 3_600_000,
            max_settings_bytes: 12_800,
            file_systems: FileSystemSettings::default(),
        }
    }
}

impl DelegationSettings {
    pub(crate) fn read(reader: &ConfReader) -> Self {
        let default = Self::default();
        let millis = |setting, default| reader.at_least(&format!("{RM}{setting}"), 1).unwrap_or(default);
        let flag = |setting, default| reader.flag(&format!("{RM}{setting}"), default);
        let max_settings_bytes = reader.at_least(&format!("{RM}delegation-token.max-conf-size-bytes"), 0);
        Self {
            renew_interval: millis("delegation.token.renew-interval", default.renew_interval),
            max_lifetime: millis("delegation.token.max-lifetime", default.max_lifetime),
            key_interval: millis("delegation.key.update-interval", default.key_interval),
            are_good_over_http: flag(
                "webapp.delegation-token-auth-filter.enabled",
                default.are_good_over_http,
            ),
            always_cancels: flag("delegation-token.always-cancel", default.always_cancels),
            is_proxy_user: flag("proxy-user-privileges.enabled", default.is_proxy_user),
            replaces_before: millis("system-credentials.valid-time-remaining", default.replaces_before),
            max_settings_bytes: max_settings_bytes.unwrap_or(default.max_settings_bytes),
            file_systems: FileSystemSettings::read(reader),
        }
    }
}
