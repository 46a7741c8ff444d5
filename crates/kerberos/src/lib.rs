//! Kerberos, by way of the system's GSSAPI library, which is loaded on first use. It does no cryptography itself,
//! and knows nothing of RPC or HTTP.

mod auth_to_local;
mod error;
mod expected;
#[expect(unsafe_code, reason = "it calls a C library")]
mod gss;
pub mod hosts;
pub mod keytab;
mod login;
mod principal;

pub use auth_to_local::{AuthToLocal, BadRule, Unmapped};
pub use error::Error;
pub use expected::ExpectedServer;
pub use gss::Context;
pub use login::{Accepted, Acceptor, Initiator, Target, default_realm};
pub use principal::{BadPrincipal, Principal};
