//! The web servers that issue delegation tokens in Hadoop's way: a key server, and a timeline server.

use std::io;
use std::time::Duration;

use heddle_api::negotiate::Negotiator;
use heddle_policy::Millis;
use heddle_wire::messages::Token;
use serde_json::Value;
use ureq::http::{Method, Request, StatusCode};
use url::Url;

use crate::{Site, User};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY: u64 = 1 << 20;

pub(crate) struct TokenEndpoint {
    /// Each is tried in turn, and ends in a slash.
    urls: Vec<Url>,
    agent: ureq::Agent,
}

impl TokenEndpoint {
    pub fn new(site: &Site, urls: Vec<Url>) -> io::Result<Self> {
        let needs_tls = urls.iter().any(|url| url.scheme() == "https");
        let tls = needs_tls.then(|| heddle_security::tls::client(&site.authorities)).transpose()?;
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let config = config.timeout_global(Some(site.limit(TIMEOUT))).tls_config(tls.unwrap_or_default());
        Ok(Self { urls, agent: config.build().new_agent() })
    }

    /// The first answer that is not a server's own failure. A user without a ticket shows `token`.
    pub fn send(
        &self,
        (user, token): (&User, Option<&Token>),
        (method, path, query): (Method, &str, &[(&str, &str)]),
        body: &[u8],
    ) -> io::Result<(StatusCode, Vec<u8>)> {
        let send = |base: &Url| -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
            let mut url = base.clone();
            url.set_path(&format!("{}{path}", base.path()));
            url.query_pairs_mut().extend_pairs(query);
            let request = Request::builder().method(&method).header("content-type", "application/json");
            let mut reply = match user {
                User::Named { .. } => {
                    let shown = token.ok_or("the application has no token for it")?.to_text();
                    self.agent.run(
                        request.uri(url.as_str()).header("x-hadoop-delegation-token", shown).body(body)?,
                    )?
                }
                User::Ticket { initiator, acting_for } => {
                    url.query_pairs_mut().extend_pairs(acting_for.iter().map(|user| ("doAs", user)));
                    Negotiator::new(initiator.clone(), None).run(
                        &self.agent,
                        request.uri(url.as_str()).body(body)?,
                        None,
                    )?
                }
            };
            Ok((reply.status(), reply.body_mut().with_config().limit(MAX_REPLY).read_to_vec()?))
        };
        let mut outcome = Err(io::Error::other("it has no address"));
        for base in &self.urls {
            outcome = send(base).map_err(|cause| io::Error::other(format!("{base}: {cause}")));
            if outcome.as_ref().is_ok_and(|(status, _)| !status.is_server_error()) {
                break;
            }
        }
        outcome
    }

    fn manage(&self, user: &User, method: Method, query: [(&str, &str); 2]) -> io::Result<Value> {
        let (status, body) = self.send((user, None), (method, "", &query), &[])?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let why = reply["RemoteException"]["message"].as_str().unwrap_or_default();
        if status.is_success() {
            Ok(reply)
        } else {
            Err(io::Error::other(format!("it answers {status} {why:.500}")))
        }
    }

    pub fn fetch(&self, user: &User, renewer: &str) -> io::Result<Token> {
        let reply = self.manage(user, Method::GET, [("op", "GETDELEGATIONTOKEN"), ("renewer", renewer)])?;
        Token::from_text(reply["Token"]["urlString"].as_str().unwrap_or_default()).map_err(io::Error::other)
    }

    pub fn renew(&self, user: &User, token: &Token) -> io::Result<Millis> {
        let reply =
            self.manage(user, Method::PUT, [("op", "RENEWDELEGATIONTOKEN"), ("token", &token.to_text())])?;
        reply["long"].as_u64().ok_or_else(|| io::Error::other("its answer holds no time"))
    }

    pub fn cancel(&self, user: &User, token: &Token) -> io::Result<()> {
        self.manage(user, Method::PUT, [("op", "CANCELDELEGATIONTOKEN"), ("token", &token.to_text())])
            .map(drop)
    }
}
