//! Logs in to a web port with a Kerberos ticket, when it asks for one. Every call blocks.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heddle_kerberos::{Initiator, Principal};
use parking_lot::Mutex;
use ureq::http::header::{AUTHORIZATION, COOKIE, SET_COOKIE, WWW_AUTHENTICATE};
use ureq::http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use ureq::{Agent, Body};

const MAX_COOKIES: usize = 100_000;

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error(transparent)]
    Http(#[from] ureq::Error),
    #[error("the Kerberos login has failed: {0}")]
    Kerberos(#[from] heddle_kerberos::Error),
}

pub struct Negotiator {
    initiator: Initiator,
    server: Principal,
    /// By host and port.
    cookies: Mutex<HashMap<String, HeaderValue>>,
}

pub fn asks_for_ticket(status: StatusCode, headers: &HeaderMap) -> bool {
    let is_negotiate = |value: &HeaderValue| {
        value.as_bytes().get(..9).is_some_and(|it| it.eq_ignore_ascii_case(b"Negotiate"))
    };
    status == StatusCode::UNAUTHORIZED && headers.get_all(WWW_AUTHENTICATE).iter().any(is_negotiate)
}

/// The cookie that a reply gives in return for a ticket, as a request sends it back.
pub fn login_cookie(headers: &HeaderMap) -> Option<HeaderValue> {
    let mut pairs =
        headers.get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok()?.split(';').next());
    pairs.rfind(|pair| pair.starts_with("hadoop.auth="))?.parse().ok()
}

impl Negotiator {
    /// Tickets are for `server`, or else for `HTTP/HOST`.
    pub fn new(initiator: Initiator, server: Option<Principal>) -> Self {
        Self {
            initiator,
            server: server.unwrap_or_else(|| Principal::of_service("HTTP")),
            cookies: Mutex::default(),
        }
    }

    /// An `Authorization` header's value, which is good once.
    pub fn authorization(&self, host: &str) -> Result<HeaderValue, heddle_kerberos::Error> {
        let (_, _, token) = self.initiator.initiate_at(&self.server, host)?;
        Ok(format!("Negotiate {}", BASE64_STANDARD.encode(token)).parse().expect("Base64 is visible ASCII"))
    }

    /// `host` is the server's name, where the URL has only its address. The agent must take no status for an error.
    pub fn run(
        &self,
        agent: &Agent,
        mut request: Request<&[u8]>,
        host: Option<&str>,
    ) -> Result<Response<Body>, HttpError> {
        let site = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let mut first = request.clone();
        first.headers_mut().extend(self.cookies.lock().get(&site).map(|cookie| (COOKIE, cookie.clone())));
        let reply = agent.run(first)?;
        if !asks_for_ticket(reply.status(), reply.headers()) {
            return Ok(reply);
        }
        let ticket = self.authorization(host.or(request.uri().host()).unwrap_or_default())?;
        request.headers_mut().insert(AUTHORIZATION, ticket);
        let reply = agent.run(request)?;
        let mut cookies = self.cookies.lock();
        if cookies.len() >= MAX_COOKIES {
            cookies.clear();
        }
        cookies.extend(login_cookie(reply.headers()).map(|cookie| (site, cookie)));
        Ok(reply)
    }
}
