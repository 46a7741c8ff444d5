//! Speaking to the server over HTTP.

mod api;
mod rest;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub use api::JsonApi;
use heddle_api::negotiate::{Negotiator, asks_for_ticket, login_cookie};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, COOKIE, HOST, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
pub use rest::{Counters, ReportedQueue, Rest};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use crate::Error;

/// Well under the usual limit of 1,024 open files. Waiting for a connection counts as latency.
const CONNECTIONS: usize = 256;
const MAX_REPLY: usize = 256 << 20;
/// How much of a refusal's body an error repeats.
const QUOTED: usize = 400;
const JSON: &str = "application/json";

type Connection = SendRequest<Full<Bytes>>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A pool of connections to one server. It follows no redirect and uses no proxy.
#[derive(Clone)]
pub struct Client(Rc<Pool>, Headers);

type Headers = &'static [(&'static str, &'static str)];

struct Pool {
    address: String,
    idle: RefCell<Vec<Connection>>,
    permits: Semaphore,
    negotiator: Option<Arc<Negotiator>>,
    login_cookie: RefCell<Option<HeaderValue>>,
}

impl Client {
    pub fn new(address: String, negotiator: Option<Arc<Negotiator>>) -> Self {
        let pool = Pool {
            address,
            idle: RefCell::default(),
            permits: Semaphore::new(CONNECTIONS),
            negotiator,
            login_cookie: RefCell::default(),
        };
        Self(Rc::new(pool), &[("accept", JSON), ("content-type", JSON)])
    }

    fn with_headers(&self, headers: Headers) -> Self {
        Self(self.0.clone(), headers)
    }

    fn take_idle(&self) -> Option<Connection> {
        self.0.idle.borrow_mut().pop()
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let socket = TcpStream::connect(&self.0.address).await?;
        socket.set_nodelay(true)?;
        let (connection, traffic) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::task::spawn_local(traffic);
        Ok(connection)
    }

    async fn exchange(
        &self,
        mut connection: Connection,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Bytes>, Failure> {
        connection.ready().await?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY).collect().await?.to_bytes();
        self.0.idle.borrow_mut().push(connection);
        Ok(Response::from_parts(head, body))
    }

    /// It shows a ticket when it is asked for one, and the cookie that it gets in return from then on.
    async fn send_logged_in(
        &self,
        method: &Method,
        path: &str,
        body: Bytes,
    ) -> Result<(StatusCode, Bytes), Failure> {
        let cookie = self.0.login_cookie.borrow().clone().map(|cookie| (COOKIE, cookie));
        let mut reply = self.send(method, path, body.clone(), cookie).await?;
        if let Some(negotiator) =
            self.0.negotiator.clone().filter(|_| asks_for_ticket(reply.status(), reply.headers()))
        {
            let host = self.0.address.rsplit_once(':').unwrap_or_default().0.to_owned();
            let ticket = tokio::task::spawn_blocking(move || negotiator.authorization(&host)).await??;
            reply = self.send(method, path, body, Some((AUTHORIZATION, ticket))).await?;
            self.0.login_cookie.replace(login_cookie(reply.headers()));
        }
        Ok((reply.status(), reply.into_body()))
    }

    /// The server may close an idle connection at any moment, so a call that fails on one is made once more
    /// on a new one. Every call of the tester may be repeated.
    async fn send(
        &self,
        method: &Method,
        path: &str,
        body: Bytes,
        login: Option<(HeaderName, HeaderValue)>,
    ) -> Result<Response<Bytes>, Failure> {
        let request = || {
            let request = Request::builder().method(method).uri(path).header(HOST, &self.0.address);
            let request = login.iter().fold(request, |request, (name, value)| request.header(name, value));
            self.1
                .iter()
                .fold(request, |request, &(name, value)| request.header(name, value))
                .body(Full::new(body.clone()))
        };
        let _permit = self.0.permits.acquire().await?;
        if let Some(connection) = self.take_idle()
            && let Ok(reply) = self.exchange(connection, request()?).await
        {
            return Ok(reply);
        }
        self.exchange(self.connect().await?, request()?).await
    }

    fn fault(&self, method: &Method, path: &str, cause: impl ToString) -> Error {
        Error::call(format!("{method} http://{}{path}", self.0.address), cause)
    }

    /// The body of a successful reply.
    async fn call(&self, method: &Method, path: &str, body: Bytes) -> Result<Bytes, Error> {
        let (status, reply) =
            self.send_logged_in(method, path, body).await.map_err(|cause| self.fault(method, path, cause))?;
        if status.is_success() {
            return Ok(reply);
        }
        let quoted = String::from_utf8_lossy(&reply[..reply.len().min(QUOTED)]);
        Err(self.fault(method, path, format!("{status}: {quoted}")))
    }

    /// An empty reply reads as `null`.
    async fn json<T: DeserializeOwned>(&self, method: &Method, path: &str, body: Bytes) -> Result<T, Error> {
        let reply = self.call(method, path, body).await?;
        let text = if reply.is_empty() { &b"null"[..] } else { &reply };
        serde_json::from_slice(text)
            .map_err(|cause| self.fault(method, path, format!("unexpected reply: {cause}")))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.json(&Method::GET, path, Bytes::new()).await
    }

    async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, Error> {
        let body = serde_json::to_vec(body).map_err(|cause| self.fault(&Method::POST, path, cause))?;
        self.json(&Method::POST, path, body.into()).await
    }
}
