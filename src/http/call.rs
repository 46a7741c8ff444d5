//! What the console's handlers are given, and how a table of them is mounted.

use std::cell::Cell;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Instant;

use actix_web::http::{Method, StatusCode, header};
use actix_web::web::{self, Bytes, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use futures_util::future::LocalBoxFuture;
use heddle_actors::cluster::{Access, AppRecord, Cluster, NodeRecord, NodeState};
use heddle_wire::peer::Peer;
use percent_encoding::percent_decode_str;
use tokio::sync::Semaphore;

use super::caller::Credential;
use super::fault::Fault;
use super::guard;
use super::payload::{self, Share};
use super::receipt::Receipt;
use crate::security::accounts::{Account, Sender};
use crate::service::Service;

pub type Reply = Result<HttpResponse, Fault>;
pub type Handler = for<'a> fn(&'a Call) -> LocalBoxFuture<'a, Reply>;

/// A family of routes.
pub struct Routes {
    /// The `api` label of its latency histogram.
    pub name: &'static str,
    pub table: &'static [(Method, &'static str, Handler)],
    pub refuse: fn(&HttpRequest, &Fault) -> HttpResponse,
}

/// The table of [`Routes`], from lines of `METHOD "/path" => async_fn`.
macro_rules! table {
    ($($method:ident $path:literal => $handler:path),+ $(,)?) => {
        &[$((actix_web::http::Method::$method, $path, |call| Box::pin($handler(call)))),+]
    };
}
pub(super) use table;

impl Routes {
    /// Each path is served with and without a trailing slash.
    pub fn mount(&'static self, config: &mut ServiceConfig) {
        let mut paths: Vec<_> = self.table.iter().map(|&(_, path, _)| path).collect();
        paths.dedup();
        for path in paths {
            let spellings = if path.ends_with(":.*}") || path == "/" {
                vec![path.to_owned()]
            } else {
                vec![path.to_owned(), format!("{path}/")]
            };
            config.service(
                web::resource(spellings)
                    .to(move |service, request, body| self.serve(path, service, request, body)),
            );
        }
    }

    /// A scope of these routes, which also answers for the paths that it lacks.
    pub fn under(&'static self, prefix: &str) -> actix_web::Scope {
        web::scope(prefix).configure(|config| self.mount(config)).default_service(self.otherwise())
    }

    pub fn otherwise(&'static self) -> actix_web::Route {
        web::to(move |request: HttpRequest| async move {
            (self.refuse)(&request, &Fault::not_found(format!("Nothing is served at {}", request.path())))
        })
    }

    async fn serve(
        &self,
        path: &str,
        service: web::Data<Service>,
        request: HttpRequest,
        body: web::Payload,
    ) -> HttpResponse {
        let started = Instant::now();
        let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
        let routes = || self.table.iter().filter(|route| route.1 == path);
        let Some((_, _, handler)) = routes().find(|route| route.0 == method) else {
            let allowed = routes().map(|route| route.0.as_str()).collect::<Vec<_>>().join(", ");
            let fault = Fault::new(
                StatusCode::METHOD_NOT_ALLOWED,
                format!("This route takes {allowed}, not {method}"),
            );
            let mut response = (self.refuse)(&request, &fault);
            if let Ok(allowed) = allowed.try_into() {
                response.headers_mut().insert(header::ALLOW, allowed);
            }
            return response;
        };
        let (service, query) = (service.into_inner(), Query::parse(request.query_string().as_bytes()));
        let (no_body, credential, sender, subject) = Default::default();
        let peer = guard::peer_of(&request);
        let account = match service.security.accounts.of(peer).await {
            // A gateway's account says nothing of those whom it lets through.
            Account::Privileged(_) if guard::is_forwarded(&request) => Account::Remote,
            account => account,
        };
        let mut call =
            Call { service, request, query, body: no_body, peer, account, credential, sender, subject };
        let share = call.admit(body).await;
        let receipt = Receipt::new(&call, path.ends_with("/heartbeat") || path.ends_with("/allocate"));
        let reply = async {
            let _share = share?;
            handler(&call).await
        };
        let reply = reply.await;
        receipt.close(&reply);
        let mut response = reply.unwrap_or_else(|fault| self.turn_away(&call, fault));
        for (name, value) in
            [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-cache")]
        {
            response.headers_mut().insert(name, header::HeaderValue::from_static(value));
        }
        metrics::histogram!("heddle_http_request_duration_seconds", "api" => self.name)
            .record(started.elapsed());
        response
    }

    /// A reader who is refused and could log in is asked to, in the way that makes a browser prompt.
    fn turn_away(&self, call: &Call, mut fault: Fault) -> HttpResponse {
        if fault.status == StatusCode::FORBIDDEN && !call.is_write() && call.could_log_in() {
            fault.status = StatusCode::UNAUTHORIZED;
        }
        let mut response = (self.refuse)(&call.request, &fault);
        if fault.status == StatusCode::UNAUTHORIZED {
            let challenge =
                if call.is_write() { "Bearer realm=\"heddle\"" } else { "Basic realm=\"heddle\"" };
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, header::HeaderValue::from_static(challenge));
        }
        response
    }
}

pub struct Call {
    pub service: Arc<Service>,
    pub request: HttpRequest,
    pub query: Query,
    pub body: Bytes,
    pub(super) peer: Peer,
    pub(super) account: Account,
    pub(super) credential: Credential,
    pub(super) sender: Sender,
    /// For the audit log: what a write concerns, where its path does not say.
    pub subject: Cell<String>,
}

impl Call {
    /// A caller who is turned away is not asked for the body.
    async fn admit(&mut self, body: web::Payload) -> Result<Share, Fault> {
        self.credential = self.authenticate()?;
        self.sender = self.find_sender();
        // Another server may lead by now, so this one answers only for itself, as a standby does.
        const OF_THIS_SERVER: [&str; 5] =
            ["/ws/v1/cluster", "/ws/v1/cluster/info", "/healthz", "/metrics", "/jmx"];
        if self.is_write() || !OF_THIS_SERVER.contains(&self.request.path().trim_end_matches('/')) {
            self.cluster().require_leading()?;
        }
        let share;
        (self.body, share) = payload::read(&self.request, body).await?;
        Ok(share)
    }

    pub fn cluster(&self) -> &Cluster {
        &self.service.cluster
    }

    /// A `{name}` of the route's path.
    pub fn segment(&self, name: &str) -> String {
        // The router leaves `%`, `/` and `+` encoded.
        percent_decode_str(self.request.match_info().query(name)).decode_utf8_lossy().into_owned()
    }

    pub fn id<T: FromStr<Err: Into<Fault>>>(&self, name: &str) -> Result<T, Fault> {
        self.segment(name).trim().parse().map_err(Into::into)
    }

    /// The application that `{app}` names.
    pub fn app(&self) -> Result<Arc<AppRecord>, Fault> {
        let id = self.id("app")?;
        self.cluster().app(id).ok_or_else(|| Fault::not_found(format!("app with id: {id} not found")))
    }

    /// [`Self::app`], for a caller who may see its details.
    pub async fn viewable_app(&self) -> Result<Arc<AppRecord>, Fault> {
        Ok(self.cluster().app_for(self.app()?.id, &self.caller().await?, Access::View)?)
    }

    /// The node that `{node}` names.
    pub fn node(&self) -> Result<NodeRecord, Fault> {
        let id = self.id("node")?;
        self.cluster().node(&id).ok_or_else(|| Fault::not_found(format!("nodeId, {id}, is not found")))
    }

    /// The nodes in the `states` asked for, or else all.
    pub async fn nodes(&self) -> Result<Vec<NodeRecord>, Fault> {
        let states = self.query.choices("states", NodeState::ALL)?;
        let mut nodes = self.render(|service| service.cluster.nodes()).await?;
        nodes.retain(|node| states.is_empty() || states.contains(&node.state));
        Ok(nodes)
    }

    /// Builds a large reply away from the threads that answer heartbeats. Callers take turns, which
    /// bounds the memory and the processor time that readers can take.
    pub async fn render<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Service) -> T + Send + 'static,
    ) -> Result<T, Fault> {
        static TURNS: Semaphore = Semaphore::const_new(2);
        let (service, turn) = (self.service.clone(), TURNS.acquire().await);
        let done = web::block(move || {
            let _turn = turn;
            work(&service)
        });
        done.await.map_err(|_| Fault::unavailable("The server is shutting down."))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Query(pub Vec<(String, String)>);

impl Query {
    pub fn parse(text: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(text).into_owned().collect())
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, value)| key == name && !value.is_empty()).map(|(_, value)| &**value)
    }

    /// The first value that is not empty.
    pub fn one<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next()
    }

    /// Values may be repeated, or joined by commas.
    pub fn list<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.all(name).flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Fault> {
        let bad = |_| Fault::bad_request(format!("{name} value must be a number, and not negative"));
        self.one(name).map(|text| text.trim().parse().map_err(bad)).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool, Fault> {
        Ok(self.choices(name, &[true, false])?.contains(&true))
    }

    pub fn choices<T: Copy + Display>(&self, name: &str, known: &[T]) -> Result<Vec<T>, Fault> {
        self.list(name).map(|text| choose(name, text, known)).collect()
    }
}

/// The one of `known` that `text` spells, in any letter case.
pub fn choose<T: Copy + Display>(what: &str, text: &str, known: &[T]) -> Result<T, Fault> {
    known.iter().copied().find(|choice| choice.to_string().eq_ignore_ascii_case(text.trim())).ok_or_else(
        || {
            let known = known.iter().map(T::to_string).collect::<Vec<_>>().join(", ");
            Fault::bad_request(format!("Invalid {what} {text:.100} specified. It should be one of [{known}]"))
        },
    )
}
