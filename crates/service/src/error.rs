//! Why an operation was refused. Each edge maps the variants to its own statuses or exceptions.

use heddle_actors::cluster::CallError;
use heddle_conf::Report;
use heddle_conf::web::{TOKENS_FILE, TRUST_USER_NAME};
use heddle_security::accounts::Refusal;
use heddle_security::proxy_users::ImpersonationError;
use heddle_security::service_acls::NotAuthorized;

use crate::issued_tokens::TokenError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unauthenticated(#[from] Unauthenticated),
    /// The caller's account on this machine is kept out, whatever the ACLs say.
    #[error(transparent)]
    Account(#[from] Refusal),
    #[error(transparent)]
    Impersonation(#[from] ImpersonationError),
    #[error(transparent)]
    Protocol(#[from] NotAuthorized),
    #[error(transparent)]
    Delegation(#[from] TokenError),
    #[error(transparent)]
    Cluster(#[from] CallError),
    /// The settings that would result are not valid.
    #[error("{0}")]
    Configuration(Report),
    #[error("{0}")]
    NotFound(String),
    /// Too many calls of this kind are under way.
    #[error("{0}")]
    Busy(String),
    /// A node that had to be asked has failed to answer.
    #[error("{0}")]
    Node(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Unauthenticated {
    #[error("The token is not one that this server knows.")]
    WrongToken,
    #[error("A write needs a token, as Authorization: Bearer TOKEN.")]
    WriteNeedsToken,
    #[error(
        "A write needs a token, and the server has none. Its operator can set {TOKENS_FILE} or {TRUST_USER_NAME}."
    )]
    ServerHasNoTokens,
    #[error("A node needs a token from {TOKENS_FILE}.")]
    NodeNeedsToken,
    #[error("An ApplicationMaster needs its attempt's token.")]
    AmNeedsToken,
    #[error("This takes a Kerberos ticket. Run kinit, and give curl the flags --negotiate -u :")]
    NeedsTicket,
    #[error("Anonymous requests are refused (hadoop.http.authentication.simple.anonymous.allowed).")]
    NeedsName,
    #[error("The Kerberos login has failed: {0}.")]
    Unmapped(#[from] heddle_kerberos::Unmapped),
    #[error(
        "Only {expected} may be a node, over RPC and from its own host (yarn.nodemanager.principal). This is {caller}."
    )]
    NotANode { expected: String, caller: String },
}
