//! Calls a server's web port, and follows the leader among several. Every call blocks.

use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::tls::TlsConfig;
use url::Url;

use crate::negotiate::{HttpError, Negotiator};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(60);
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(20);
const FAILOVER_PAUSE: Duration = Duration::from_millis(100);
const MAX_REPLY_BYTES: u64 = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// In the server's words.
    #[error("{0}")]
    Refused(String),
    #[error("no server answers at {0} ({1}).")]
    Silent(Url, Box<ureq::Error>),
    #[error("the server at {0} does not answer as Heddle's web port does ({1}).")]
    NotHeddle(Url, String),
}

pub struct Client {
    agent: ureq::Agent,
    /// The one that answered last is first.
    servers: Mutex<Vec<Url>>,
    user: Option<String>,
    token: Option<String>,
    negotiator: Negotiator,
    /// For a whole call, with its reply.
    timeout: Option<Duration>,
}

/// The segments of a path, and the pairs of a query.
pub type Path<'a> = &'a [&'a str];
pub type Query<'a> = &'a [(&'a str, &'a str)];

impl Client {
    /// There must be at least one server.
    pub fn new(
        servers: Vec<Url>,
        user: Option<String>,
        token: Option<String>,
        negotiator: Negotiator,
        tls: Option<TlsConfig>,
    ) -> Self {
        let settings = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let settings = settings.tls_config(tls.unwrap_or_default()).timeout_connect(Some(CONNECT_TIMEOUT));
        Self {
            agent: settings.build().new_agent(),
            servers: servers.into(),
            user,
            token,
            negotiator,
            timeout: Some(TIMEOUT),
        }
    }

    /// Reads from `/heddle/v1`.
    pub fn get<T: DeserializeOwned>(&self, path: Path<'_>, query: Query<'_>) -> Result<T, ClientError> {
        let reply = self.call(Method::GET, &["heddle", "v1"], path, query, &Value::Null)?;
        serde_json::from_slice(&self.read(reply)?).map_err(|cause| self.not_heddle(&cause))
    }

    /// Reads from Hadoop's REST API.
    pub fn get_of_hadoop(&self, path: Path<'_>, query: Query<'_>) -> Result<Value, ClientError> {
        let reply = self.call(Method::GET, &["ws", "v1", "cluster"], path, query, &Value::Null)?;
        serde_json::from_slice(&self.read(reply)?).map_err(|cause| self.not_heddle(&cause))
    }

    /// Reads bytes from `/heddle/v1` as they come.
    pub fn open(&self, path: Path<'_>, query: Query<'_>) -> Result<ureq::BodyReader<'static>, ClientError> {
        Ok(self.call(Method::GET, &["heddle", "v1"], path, query, &Value::Null)?.into_reader())
    }

    /// Another port of the same server.
    pub fn at_port(&self, port: u16) -> String {
        format!("{}:{port}", self.server().host_str().unwrap_or_default())
    }

    /// Writes to `/heddle/v1/admin`.
    pub fn administer(&self, path: Path<'_>, query: Query<'_>) -> Result<(), ClientError> {
        self.call(Method::POST, &["heddle", "v1", "admin"], path, query, &Value::Null).map(drop)
    }

    /// Puts a question to `/heddle/v1/admin`.
    pub fn consult<T: DeserializeOwned>(
        &self,
        path: Path<'_>,
        question: &impl Serialize,
    ) -> Result<T, ClientError> {
        let body = serde_json::to_value(question).expect("the requests have only text for keys");
        let reply = self.call(Method::POST, &["heddle", "v1", "admin"], path, &[], &body)?;
        serde_json::from_slice(&self.read(reply)?).map_err(|cause| self.not_heddle(&cause))
    }

    /// Reads from `/heddle/v1/admin` for as long as it sends.
    pub fn follow(
        mut self,
        path: Path<'_>,
        query: Query<'_>,
    ) -> Result<ureq::BodyReader<'static>, ClientError> {
        self.timeout = None;
        Ok(self.call(Method::POST, &["heddle", "v1", "admin"], path, query, &Value::Null)?.into_reader())
    }

    /// Writes to Hadoop's REST API.
    pub fn change(
        &self,
        method: Method,
        path: Path<'_>,
        query: Query<'_>,
        body: &Value,
    ) -> Result<(), ClientError> {
        self.call(method, &["ws", "v1", "cluster"], path, query, body).map(drop)
    }

    fn call(
        &self,
        method: Method,
        api: Path<'_>,
        path: Path<'_>,
        query: Query<'_>,
        body: &Value,
    ) -> Result<ureq::Body, ClientError> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (reply, body) = self
            .at_leader(|mut url| {
                if let Ok(mut segments) = url.path_segments_mut() {
                    segments.pop_if_empty().extend(api).extend(path);
                }
                url.query_pairs_mut()
                    .extend_pairs(query)
                    .extend_pairs(self.user.iter().map(|user| ("user.name", user)));
                let request = Request::builder().method(&method).uri(url.as_str());
                let request = request
                    .header("content-type", "application/json")
                    .header("accept", "application/json, */*");
                let bearer = self.token.iter().map(|token| format!("Bearer {token}"));
                let request = bearer.fold(request, |request, it| request.header("authorization", it));
                let request =
                    self.agent.configure_request(request.body(body.as_bytes()).map_err(ureq::Error::from)?);
                self.negotiator.run(&self.agent, request.timeout_global(self.timeout).build(), None)
            })?
            .into_parts();
        if reply.status.is_success() {
            return Ok(body);
        }
        let bytes = self.read(body)?;
        let refusal = serde_json::from_slice::<Value>(&bytes).unwrap_or_default();
        if api[0] == "heddle" && reply.status == StatusCode::NOT_FOUND && refusal["code"].is_null() {
            return Err(self.not_heddle(&"if Hadoop's ResourceManager leads, use the yarn command"));
        }
        let message = refusal["message"].as_str().or(refusal["RemoteException"]["message"].as_str());
        Err(message.map_or_else(
            || self.not_heddle(&reply.status),
            |message| ClientError::Refused(message.to_owned()),
        ))
    }

    /// Follows a standby's redirect. Of several servers it tries each, for as long as a failover may take.
    fn at_leader(
        &self,
        send: impl Fn(Url) -> Result<Response<ureq::Body>, HttpError>,
    ) -> Result<Response<ureq::Body>, ClientError> {
        let deadline = Instant::now() + FAILOVER_TIMEOUT;
        loop {
            let server = self.server();
            let outcome = match send(server.clone()) {
                Err(failure @ HttpError::Kerberos(_)) => {
                    return Err(ClientError::Refused(failure.to_string()));
                }
                Err(HttpError::Http(cause)) => Err(cause),
                Ok(reply) => Ok(reply),
            };
            let mut servers = self.servers.lock();
            let is_leaderless = match &outcome {
                Ok(reply) if reply.status() == StatusCode::TEMPORARY_REDIRECT => {
                    let location =
                        reply.headers().get("location").and_then(|to| server.join(to.to_str().ok()?).ok());
                    // A token that was meant for TLS goes nowhere without it.
                    let leader =
                        location.and_then(|to| to.join("/").ok()).filter(|to| to.scheme() == server.scheme());
                    let others = leader.filter(|leader| !servers.contains(leader));
                    servers.splice(1..1, others);
                    true
                }
                Ok(reply) => {
                    reply.status() == StatusCode::SERVICE_UNAVAILABLE
                        && reply.headers().contains_key("retry-after")
                }
                Err(_) => servers.len() > 1,
            };
            if !is_leaderless || Instant::now() >= deadline {
                drop(servers);
                return outcome.map_err(|cause| self.silent(cause));
            }
            servers.rotate_left(1);
            thread::sleep(FAILOVER_PAUSE);
        }
    }

    pub fn server(&self) -> Url {
        self.servers.lock()[0].clone()
    }

    fn read(&self, mut body: ureq::Body) -> Result<Vec<u8>, ClientError> {
        body.with_config().limit(MAX_REPLY_BYTES).read_to_vec().map_err(|cause| self.silent(cause))
    }

    fn silent(&self, cause: ureq::Error) -> ClientError {
        ClientError::Silent(self.server(), Box::new(cause))
    }

    fn not_heddle(&self, cause: &dyn Display) -> ClientError {
        ClientError::NotHeddle(self.server(), cause.to_string())
    }
}
