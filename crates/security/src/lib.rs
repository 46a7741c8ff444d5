//! Identities, keys and tokens: what a caller can prove, and what the server signs. `docs/security.md`
//! describes them.

pub mod accounts;
pub mod cookie;
pub mod daemon_login;
pub mod groups;
mod hosts;
pub mod key_store;
mod ldap;
pub mod master_keys;
pub mod passes;
pub mod proxy_users;
pub mod secret_file;
pub mod servers;
pub mod service_acls;
pub mod sessions;
pub mod spnego;
pub mod tls;
pub mod tokens;
pub mod watched;
