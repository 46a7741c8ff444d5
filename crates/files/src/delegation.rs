//! Fetching, renewing and cancelling the delegation tokens of HDFS, its key server and the timeline server.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use heddle_policy::Millis;
use heddle_wire::delegation::{HDFS, KMS, TIMELINE};
use heddle_wire::messages::Token;

use crate::hdfs::tokens::TokenIssuer;
use crate::kms::{self, Kms};
use crate::token_endpoint::TokenEndpoint;
use crate::{Location, Site, User};

impl Site {
    /// The tokens that `user` needs for the default file system and for aggregated logs, where these are on HDFS.
    pub fn fetch_tokens(&self, user: &User, renewer: &str) -> io::Result<Vec<Token>> {
        let log_dirs =
            self.values.iter().filter(|(key, _)| key.ends_with(".remote-app-log-dir")).map(|(_, dir)| &**dir);
        let resolved = log_dirs.chain(["/"]).filter_map(|path| self.resolve(Location::parse(path)).ok());
        let mut authorities: Vec<_> =
            resolved.filter(|it| it.scheme == "hdfs").map(|it| it.authority).collect();
        authorities.sort();
        authorities.dedup();
        let mut tokens = Vec::new();
        for authority in &authorities {
            tokens.extend(TokenIssuer::at(self, authority)?.fetch(user, renewer)?);
        }
        if let Some(Kms { provider, endpoint, .. }) = Kms::of(self)?.filter(|_| !tokens.is_empty()) {
            tokens.push(Token { service: provider, ..endpoint.fetch(user, renewer)? });
        }
        Ok(tokens)
    }
}

/// An error of the kind [`ErrorKind::Unsupported`] says that no later try will do better.
pub struct Renewer<'a> {
    pub site: &'a Site,
    pub user: &'a User,
    pub timeline_url: Option<&'a str>,
    /// The submission's `tokens_conf`.
    pub settings: &'a BTreeMap<String, String>,
}

impl Renewer<'_> {
    /// Returns when it now expires.
    pub fn renew(&self, token: &Token) -> io::Result<Millis> {
        match &*token.kind {
            HDFS => TokenIssuer::of(self.site, token, self.settings)?.renew(self.user, token.clone()),
            _ => self.endpoint(token)?.renew(self.user, token),
        }
    }

    pub fn cancel(&self, token: &Token) -> io::Result<()> {
        match &*token.kind {
            HDFS => TokenIssuer::of(self.site, token, self.settings)?.cancel(self.user, token.clone()),
            _ => self.endpoint(token)?.cancel(self.user, token),
        }
    }

    /// A ticket for a web server is good at every port of its host, so it goes only where the site's files say.
    fn endpoint(&self, token: &Token) -> io::Result<TokenEndpoint> {
        let unknown = |key| io::Error::new(ErrorKind::Unsupported, format!("{key} does not name its issuer"));
        match (&*token.kind, self.timeline_url) {
            (KMS, _) => Ok(Kms::of(self.site)?
                .filter(|kms| kms.has_issued(token))
                .ok_or_else(|| unknown(kms::PROVIDER))?
                .endpoint),
            (TIMELINE, Some(url)) => {
                TokenEndpoint::new(self.site, vec![url.parse().map_err(io::Error::other)?])
            }
            _ => Err(unknown("yarn.timeline-service.webapp.address")),
        }
    }
}
