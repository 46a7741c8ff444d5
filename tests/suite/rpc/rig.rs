//! A server, and the people and ApplicationMasters who call it.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::time::Duration;

use heddle_wire::Method;
use heddle_wire::client::{Client, Error, Login};
use heddle_wire::messages::*;
use heddle_wire::protocols::client::{GetApplicationReport, GetNewApplication, SubmitApplication};
use heddle_wire::protocols::master::{Allocate, RegisterApplicationMaster};
use heddle_wire::protocols::{admin, client, master, tracker};
use tokio::task::LocalSet;

use super::node::Node;
use crate::support::Server;

const PATIENCE: Duration = Duration::from_secs(120);

/// `default` is guaranteed three quarters, and `other` the rest. Either may take everything.
const QUEUES: &[(&str, &str)] = &[
    ("root.queues", "default,other"),
    ("root.default.capacity", "75"),
    ("root.default.user-limit-factor", "4"),
    ("root.other.capacity", "25"),
    ("root.other.user-limit-factor", "4"),
    ("maximum-am-resource-percent", "1"),
];

pub struct Rig {
    pub server: Server,
}

/// Plays a story against a new server with these settings in `yarn-site.xml`.
pub fn story(site: &[(&str, &str)], play: impl AsyncFnOnce(Rig)) {
    let rig = Rig::start(site);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        tokio::time::timeout(PATIENCE, play(rig)).await.expect("the story hung")
    });
}

/// The first answer that `probe` gives.
pub async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    loop {
        if let Some(answer) = probe().await {
            return answer;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[track_caller]
pub fn assert_throws<T>(result: Result<T, Error>, class: &str, words: &str) {
    let Err(Error::Remote(error)) = result else { panic!("no {class} was thrown: {:?}", result.err()) };
    assert!(
        error.class == class && error.message.contains(words),
        "expected {class} with {words:?}, got {error}"
    );
}

#[track_caller]
pub fn only<T: Debug>(mut items: Vec<T>) -> T {
    assert_eq!(items.len(), 1, "{items:?}");
    items.remove(0)
}

pub fn ask(mb: i64, count: i32) -> ResourceRequest {
    let capability = Resource::new(mb, 1);
    ResourceRequest { resource_name: "*".into(), capability, num_containers: count, ..Default::default() }
}

pub fn unmanaged() -> ApplicationSubmissionContext {
    ApplicationSubmissionContext { unmanaged_am: true, ..Default::default() }
}

pub fn properties(entries: impl IntoIterator<Item = (String, String)>) -> String {
    let property =
        |(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>\n");
    format!("<configuration>\n{}</configuration>\n", entries.into_iter().map(property).collect::<String>())
}

/// `capacity-scheduler.xml` with these changes.
pub fn queues(changes: &[(&str, &str)]) -> String {
    let all: std::collections::BTreeMap<_, _> = QUEUES.iter().chain(changes).copied().collect();
    properties(all.into_iter().map(|(key, value)| (format!("yarn.scheduler.capacity.{key}"), value.into())))
}

impl Rig {
    pub fn start(site: &[(&str, &str)]) -> Self {
        let site = properties(site.iter().map(|&(key, value)| (key.into(), value.into())));
        Self {
            server: Server::with_files(&[("yarn-site.xml", &site), ("capacity-scheduler.xml", &queues(&[]))]),
        }
    }

    pub fn address(&self, protocol: &str) -> SocketAddr {
        self.server.address(match protocol {
            client::PROTOCOL => "client",
            master::PROTOCOL => "masters",
            tracker::PROTOCOL => "tracker",
            admin::PROTOCOL => "admin",
            other => panic!("{other} is not served"),
        })
    }

    /// One call on a connection of its own.
    pub async fn call_with<M: Method>(
        &self,
        login: Login,
        request: M::Request,
    ) -> Result<M::Response, Error> {
        Client::connect(self.address(M::PROTOCOL), M::PROTOCOL, login).await?.call::<M>(&request).await
    }

    pub async fn call_as<M: Method>(&self, user: &str, request: M::Request) -> Result<M::Response, Error> {
        self.call_with::<M>(Login::User(user.into()), request).await
    }

    /// A call from `ann`, which must succeed.
    pub async fn call<M: Method>(&self, request: M::Request) -> M::Response {
        self.call_as::<M>("ann", request).await.unwrap()
    }

    pub async fn node(&self) -> Node {
        Node::join(self.address(tracker::PROTOCOL)).await
    }

    pub async fn submit(
        &self,
        user: &str,
        context: ApplicationSubmissionContext,
    ) -> Result<ApplicationId, Error> {
        let application_id = self.call::<GetNewApplication>(Empty {}).await.application_id;
        let application_submission_context = ApplicationSubmissionContext { application_id, ..context };
        let request = SubmitApplicationRequest { application_submission_context };
        self.call_as::<SubmitApplication>(user, request).await.map(|_| application_id)
    }

    pub async fn report(&self, application_id: ApplicationId) -> ApplicationReport {
        self.call::<GetApplicationReport>(GetApplicationReportRequest { application_id })
            .await
            .application_report
    }

    /// The token of a new unmanaged application of `ann`'s.
    pub async fn token(&self, context: ApplicationSubmissionContext) -> (ApplicationId, Token) {
        let app = self.submit("ann", context).await.unwrap();
        (app, eventually(async || self.report(app).await.am_rm_token).await)
    }

    pub async fn connect_master(&self, token: &Token) -> Result<Client, Error> {
        Client::connect(
            self.address(master::PROTOCOL),
            master::PROTOCOL,
            Login::Token(token.clone(), Default::default()),
        )
        .await
    }

    /// A registered, unmanaged AM of `ann`'s.
    pub async fn master(&self, queue: &str) -> Master {
        let (app, token) =
            self.token(ApplicationSubmissionContext { queue: queue.into(), ..unmanaged() }).await;
        self.register(app, token).await.0
    }

    pub async fn register(
        &self,
        app: ApplicationId,
        token: Token,
    ) -> (Master, RegisterApplicationMasterResponse) {
        let mut client = self.connect_master(&token).await.unwrap();
        let request = RegisterApplicationMasterRequest {
            host: "am-host".into(),
            rpc_port: 7,
            tracking_url: "am-host:4040".into(),
            ..Default::default()
        };
        let reply = client.call::<RegisterApplicationMaster>(&request).await.unwrap();
        (Master { app, token, client, response_id: 0 }, reply)
    }
}

pub struct Master {
    pub app: ApplicationId,
    pub token: Token,
    pub client: Client,
    pub response_id: i32,
}

impl Master {
    pub async fn allocate(&mut self, request: AllocateRequest) -> Result<AllocateResponse, Error> {
        let reply = self
            .client
            .call::<Allocate>(&AllocateRequest { response_id: self.response_id, ..request })
            .await?;
        self.response_id = reply.response_id;
        Ok(reply)
    }

    /// Sends `request`, then lets the node and the AM heartbeat until a reply has the news.
    pub async fn until(
        &mut self,
        request: AllocateRequest,
        node: &mut Node,
        news: fn(&AllocateResponse) -> bool,
    ) -> AllocateResponse {
        let mut request = Some(request);
        eventually(async || {
            node.heartbeat().await;
            Some(self.allocate(request.take().unwrap_or_default()).await.unwrap()).filter(news)
        })
        .await
    }

    /// The reply that brings one more container.
    pub async fn obtain(&mut self, mb: i64, node: &mut Node) -> AllocateResponse {
        let request = AllocateRequest { ask: vec![ask(mb, 1)], ..Default::default() };
        self.until(request, node, |reply| !reply.allocated_containers.is_empty()).await
    }
}
