//! Who a caller is, what they did, and who can listen in. `docs/security.md` describes it.

pub mod accounts;
pub mod audit;
mod exposure;
pub mod passes;
pub mod privacy;
pub mod proxy_users;
pub mod secret_file;
pub mod servers;
pub mod tls;
pub mod tokens;
pub mod viewer;
mod watched;

use std::io;
use std::path::Path;
use std::sync::Arc;

use accounts::Accounts;
use audit::AuditLog;
use privacy::Privacy;
use tokens::{Holder, Tokens};
use watched::Watched;

use crate::config::Loaded;

/// One for the whole process. Its settings are read at start-up, and its files whenever they change.
pub struct Security {
    pub accounts: Arc<Accounts>,
    pub privacy: Privacy,
    /// Whether the web port knows its callers by their accounts, so that they need no token.
    pub is_open: bool,
    /// `hadoop.http.staticuser.user`, if the operator has chosen one. It is the name of a request that gives none.
    pub static_user: Option<String>,
    pub audit: AuditLog,
    tokens: Option<Arc<Watched<Tokens>>>,
}

impl Security {
    /// It warns of each port that is left exposed.
    pub fn open(loaded: &Loaded, data_dir: Option<&Path>) -> io::Result<Arc<Self>> {
        let server = &loaded.server;
        let (web, on_loopback) = (&server.web, server.web_is_on_loopback());
        let watch = |file: &Path| {
            let file = file.to_owned();
            Watched::start(vec![file.clone()], move || Tokens::read(&file))
        };
        let accounts = Arc::new(Accounts::new(web)?);
        let security = Self {
            privacy: Privacy::new(accounts.clone(), &loaded.properties, data_dir),
            accounts,
            static_user: web.static_user.clone(),
            is_open: web.is_open(on_loopback),
            tokens: web.tokens_file.as_deref().map(watch).transpose()?,
            audit: AuditLog::open(server.audit_file.as_deref(), data_dir)?,
        };
        exposure::warnings(loaded).iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Arc::new(security))
    }

    pub fn has_tokens(&self) -> bool {
        self.tokens.is_some()
    }

    pub fn holder_of(&self, token: &str) -> Option<Holder> {
        self.tokens.as_ref()?.load().holder_of(token).cloned()
    }
}
