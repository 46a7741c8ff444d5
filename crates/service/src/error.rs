//! Why an operation was refused. Each edge maps the variants to its own statuses or exceptions.

use heddle_actors::cluster::CallError;
use heddle_conf::Report;
use heddle_conf::web::{TOKENS_FILE, TRUST_USER_NAME};
use heddle_security::accounts::Refusal;
use heddle_security::proxy_users::ImpersonationError;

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
}
