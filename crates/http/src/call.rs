//! What a handler is given: the request, and who it comes from.

use std::cell::Cell;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use actix_web::web::{self, Bytes};
use actix_web::{HttpRequest, HttpResponse};
use heddle_actors::cluster::{AppRecord, CallError, NodeRecord, NodeState};
use heddle_policy::Millis;
use heddle_service::{
    Admin, Authorization, Caller, ClusterReader, HttpClaim, Service, User, ViewableApp, Viewer,
};
use heddle_web::guard::{self, Guard};
use heddle_web::origin::{Origin, Origins};
use percent_encoding::percent_decode_str;
use serde::Serialize;

use crate::claim::{claim, note_refusal, token};
use crate::fault::Fault;
use crate::payload::{self, BodyPermit};
use crate::query::Query;

pub type Reply = Result<HttpResponse, Fault>;

pub struct Call {
    pub service: Arc<Service>,
    pub request: HttpRequest,
    pub query: Query,
    pub body: Bytes,
    pub caller: Caller,
    /// For the audit log: what a write concerns, where its path does not say.
    pub subject: Cell<String>,
}

/// The caller.
impl Call {
    pub async fn new(service: Arc<Service>, request: HttpRequest) -> Self {
        let (query, peer) = (Query::parse(request.query_string().as_bytes()), guard::peer_of(&request));
        let from = request.peer_addr().map(|address| address.ip().to_canonical());
        let do_as = query.0.iter().find(|(key, user)| key.eq_ignore_ascii_case("doAs") && !user.is_empty());
        let caller = Caller::new(&service.security, peer, from, guard::is_forwarded(&request)).await;
        let caller = caller.acting_for(do_as.map(|(_, user)| &**user));
        Self { service, request, query, body: Bytes::new(), caller, subject: Cell::default() }
    }

    /// A caller who is turned away is not asked for the body.
    pub async fn admit(&mut self, body: web::Payload) -> Result<BodyPermit, Fault> {
        let token = self.token();
        let claim = claim(&self.request, &self.query, token.as_deref(), &self.service.security);
        // An application's page has a pass of its own, and the form for signing in needs its script.
        let is_exempt = self.origins().of(&self.request) != Origin::Console
            || self.request.path().starts_with("/static/");
        let claim = HttpClaim { needs_login: claim.needs_login && !is_exempt, ..claim };
        let outcome = self.caller.authenticate(&self.service, &claim);
        // A write has a record of its own.
        if let Some(why) =
            outcome.as_ref().err().filter(|_| !claim.is_write && claim.delegation_token.is_some())
        {
            note_refusal(&self.service.security, &self.request, &why.to_string());
        }
        outcome?;
        // Another server may lead by now, so this one answers only for itself, as a standby does.
        const OF_THIS_SERVER: [&str; 5] =
            ["/ws/v1/cluster", "/ws/v1/cluster/info", "/healthz", "/metrics", "/jmx"];
        if self.is_write() || !OF_THIS_SERVER.contains(&self.request.path().trim_end_matches('/')) {
            self.cluster().require_leading()?;
        }
        let permit;
        (self.body, permit) = payload::read(&self.request, body).await?;
        Ok(permit)
    }

    pub fn is_write(&self) -> bool {
        !self.request.method().is_safe()
    }

    pub fn token(&self) -> Option<String> {
        token(&self.request)
    }

    pub fn origins(&self) -> &Origins {
        &self.request.app_data::<web::Data<Guard>>().expect("the server was started with it").origins
    }

    pub fn could_log_in(&self) -> bool {
        self.caller.could_log_in(&self.service.security)
            && self.origins().of(&self.request) == Origin::Console
    }

    pub async fn viewer(&self) -> Result<Viewer, Fault> {
        Ok(Viewer::grant(&self.service, &self.caller).await?)
    }

    pub async fn user(&self) -> Result<User, Fault> {
        Ok(User::grant(&self.service, &self.caller).await?)
    }

    pub async fn admin(&self) -> Result<Admin, Fault> {
        Ok(Admin::grant(&self.service, &self.caller).await?)
    }

    /// Refuses a submission while they are turned off for HTTP.
    pub fn takes_submissions(&self) -> Result<(), Fault> {
        let why = "App submission via REST is disabled: see yarn.webapp.enable-rest-app-submissions.";
        self.service.loaded().server.rest_submissions.then_some(()).ok_or_else(|| Fault::forbidden(why))
    }
}

/// What the path and the query name.
impl Call {
    pub fn cluster(&self) -> &ClusterReader {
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
    pub async fn app(&self) -> Result<Arc<AppRecord>, Fault> {
        let id = self.id("app")?;
        self.service.find_app(id).await.map_err(|why| {
            Fault::not_found(
                why.message
                    .replace(&CallError::unknown_app(id).message, &format!("app with id: {id} not found")),
            )
        })
    }

    /// [`Self::app`], for a caller who may see its details.
    pub async fn viewable_app(&self) -> Result<ViewableApp, Fault> {
        let id = self.app().await?.id;
        Ok(self.service.viewable_app(&self.user().await?, id).await?)
    }

    /// From `since` and `until`.
    pub fn period(&self, usual_since: &str) -> Result<Range<Millis>, Fault> {
        let since = self.query.one("since").unwrap_or(usual_since);
        heddle_api::time::period(since, self.query.one("until"), self.cluster().wall())
            .map_err(Fault::malformed)
    }

    /// The node that `{node}` names.
    pub fn node(&self) -> Result<NodeRecord, Fault> {
        let id = self.id("node")?;
        self.cluster().node(&id).ok_or_else(|| Fault::not_found(format!("nodeId, {id}, is not found")))
    }

    /// The nodes in the `states` asked for, or else all.
    pub async fn nodes(&self) -> Result<Vec<NodeRecord>, Fault> {
        let states = self.query.choices("states", NodeState::ALL)?;
        let mut nodes = self.service.render(|service| service.cluster.nodes()).await?;
        nodes.retain(|node| states.is_empty() || states.contains(&node.state));
        Ok(nodes)
    }

    pub async fn json<T: Serialize>(&self, make: impl FnOnce(&Service) -> T + Send + 'static) -> Reply {
        let text = self.service.render(|service| serde_json::to_vec(&make(service))).await?;
        let text = text.map_err(|cause| Fault::unavailable(cause.to_string()))?;
        Ok(HttpResponse::Ok().content_type("application/json").body(text))
    }
}
