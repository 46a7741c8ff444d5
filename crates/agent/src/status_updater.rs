//! Registration and heartbeats, towards Heddle or a stock ResourceManager.

use std::rc::Rc;
use std::time::Duration;

use heddle_convert::{AGENT_MARK, Wired, put_node};
use heddle_policy::lifecycle::exit;
use heddle_policy::{AppId, ContainerId};
use heddle_security::servers::Servers;
use heddle_wire::client::{self, KerberosLogin, Login, Retry, RmProxy};
use heddle_wire::container_use::ContainerUses;
use heddle_wire::keys::NodeKeys;
use heddle_wire::messages::{self as pb, NodeAction};
use heddle_wire::protocols::tracker::{NodeHeartbeat, RegisterNodeManager, UnRegisterNodeManager};
use heddle_wire::{HADOOP_VERSION, Message, Method};
use tokio::time::{sleep, timeout};

use crate::container_exit::ContainerExit;
use crate::node_manager::{NodeManager, RmIdentity};
use crate::{app_cleanup, log_aggregation, machine};

/// The name of the record that holds the user id of a server on this machine.
const SERVER_ACCOUNT: &str = "server-account";
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(2);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
/// It tries for ever: containers are worth more than a tidy exit.
const RETRY: Retry = Retry {
    max_wait: Duration::MAX,
    first_pause: Duration::from_millis(50),
    longest_pause: Duration::from_millis(200),
    call_timeout: Duration::from_secs(10),
};

/// The ResourceManager refused the registration, or told the node to shut down. It holds the reason given.
#[derive(Debug, thiserror::Error)]
#[error("the ResourceManager has turned this node away: {0}")]
pub struct Rejected(String);

pub struct NodeStatusUpdater {
    node: Rc<NodeManager>,
    proxy: RmProxy,
}

impl NodeStatusUpdater {
    pub fn new(node: Rc<NodeManager>) -> Self {
        let addresses: Vec<_> = node.context.settings.trackers.iter().map(ToString::to_string).collect();
        if let Some((initiator, kerberos)) =
            node.context.security.initiator.clone().zip(node.context.settings.security.kerberos.clone())
        {
            let login = KerberosLogin {
                initiator,
                server: kerberos.server,
                protections: node.context.settings.security.protections,
            };
            return Self { node, proxy: RmProxy::new(addresses, login.into(), RETRY) };
        }
        let login = Login::User(heddle_conf::login::name().unwrap_or("yarn").to_owned());
        let web = &node.context.settings.web;
        let state_store = node.state_store.clone();
        let mut servers =
            Servers::new(web.trusts_names(), &web.node_accounts, state_store.load(SERVER_ACCOUNT));
        let check = move |peer| {
            let was_known = servers.first.is_some();
            servers.check(peer)?;
            servers.first.iter().filter(|_| !was_known).for_each(|uid| state_store.save(SERVER_ACCOUNT, uid));
            Ok(())
        };
        Self { node, proxy: RmProxy::new(addresses, login, RETRY).checking_server(check) }
    }

    /// Returns only when the ResourceManager turns the node away, with its reason.
    pub async fn run(&mut self) -> Rejected {
        loop {
            self.node.is_registered.send_replace(false);
            if let Err(why) = self.register().await {
                return why;
            }
            let (reply, has_served) = self.heartbeats().await;
            if reply.node_action() == NodeAction::Shutdown {
                return Rejected(reply.diagnostics_message().to_owned());
            }
            tracing::info!(why = reply.diagnostics_message(), "registering again");
            // Only a node that has had a heartbeat answered goes straight back.
            sleep(if has_served { Duration::ZERO } else { RETRY.first_pause }).await;
        }
    }

    /// A node that has been turned away has no other way to say that its logs are uploaded.
    pub async fn report_uploads(&mut self) {
        let request = heartbeat(&self.node, 0);
        if !request.log_aggregation_reports_for_apps.is_empty() {
            drop(timeout(UNREGISTER_TIMEOUT, self.proxy.call::<NodeHeartbeat>(&request)).await);
        }
    }

    pub async fn unregister(&mut self) {
        // A container that was accepted from here on would be lost.
        if self.node.is_registered.send_replace(false) {
            let request = pb::UnRegisterNodeManagerRequest { node_id: put_node(&self.node.context.node_id) };
            // A node that cannot unregister expires.
            drop(timeout(UNREGISTER_TIMEOUT, self.proxy.call::<UnRegisterNodeManager>(&request)).await);
        }
    }

    /// The request stays the same, since a repeated heartbeat may be answered without being read.
    async fn call<M: Method>(&mut self, request: &M::Request) -> M::Response {
        let mut has_warned = false;
        let mut report = |address: &str, error: &client::Error| match std::mem::replace(&mut has_warned, true)
        {
            false => {
                tracing::warn!(%address, %error, "cannot reach the ResourceManager, and will keep trying")
            }
            true => tracing::debug!(%address, %error, "still cannot reach the ResourceManager"),
        };
        loop {
            match self.proxy.call_reporting::<M>(request, &mut report).await {
                Ok(reply) => return reply,
                Err(refusal) => report(self.proxy.address(), &refusal),
            }
            sleep(DEFAULT_INTERVAL).await;
        }
    }

    async fn register(&mut self) -> Result<(), Rejected> {
        let request = registration(&self.node);
        let reply = self.call::<RegisterNodeManager>(&request).await;
        let (node, context) = (&self.node, &self.node.context);
        let keys = reply.container_token_master_key.clone().zip(reply.nm_token_master_key.clone());
        let (container_key, node_key) = keys
            .filter(|_| reply.node_action() == NodeAction::Normal)
            .ok_or_else(|| Rejected(reply.diagnostics_message().to_owned()))?;
        if request.node_labels.is_some() && !reply.are_node_labels_accepted_by_rm {
            tracing::warn!(why = reply.diagnostics_message(), "the node's label was not accepted");
        }
        node.rm.replace(Some(RmIdentity {
            rm_identifier: reply.rm_identifier,
            container_keys: NodeKeys::new(container_key),
        }));
        context.node_keys.lock().replace(NodeKeys::new(node_key));
        reply.resource.map(|size| node.size.replace(size));
        node.is_registered.send_replace(true);
        let pb::Resource { memory: mb, virtual_cores: vcores, .. } = *node.size.borrow();
        let http = format!("{}:{}", context.node_id.host, context.http_port);
        tracing::info!(node = %context.node_id, %http, mb, vcores, "agent registered");
        Ok(())
    }

    /// Returns the reply that ends this registration, and whether any came before it.
    async fn heartbeats(&mut self) -> (pb::NodeHeartbeatResponse, bool) {
        let mut response_id = 0;
        loop {
            let request = heartbeat(&self.node, response_id);
            let reply = self.call::<NodeHeartbeat>(&request).await;
            if reply.node_action() != NodeAction::Normal {
                return (reply, response_id != 0);
            }
            response_id = reply.response_id;
            let interval = u64::try_from(reply.next_heart_beat_interval).ok().filter(|millis| *millis > 0);
            apply_response(&self.node, reply, &request.node_status.containers_statuses);
            self.node
                .has_heartbeat_reply
                .send_if_modified(|has_heartbeat_reply| !std::mem::replace(has_heartbeat_reply, true));
            drop(
                timeout(
                    interval.map_or(DEFAULT_INTERVAL, Duration::from_millis),
                    self.node.heartbeat_now.notified(),
                )
                .await,
            );
        }
    }
}

fn status(node: &NodeManager, response_id: i32) -> pb::NodeStatus {
    pb::NodeStatus {
        node_id: put_node(&node.context.node_id),
        response_id,
        containers_statuses: node.containers.borrow().values().map(|container| container.status()).collect(),
        node_health_status: Some(node.health.borrow().status(&node.context)),
        keep_alive_applications: needing_tokens(node),
        containers_utilization: Some(node.usage.get().containers),
        node_utilization: Some(node.usage.get().node),
        increased_containers: node.increased.take(),
    }
}

/// The ended applications whose logs have yet to be uploaded with their tokens.
fn needing_tokens(node: &NodeManager) -> Vec<pb::ApplicationId> {
    if !node.context.security.uses_kerberos() || node.log_aggregation.is_none() {
        return Vec::new();
    }
    node.apps
        .borrow()
        .iter()
        .filter(|(_, it)| it.ended_at.is_some() && !it.logs.is_uploaded)
        .map(|(app, _)| app.to_wire())
        .collect()
}

fn labels(node: &NodeManager) -> Option<pb::NodeLabels> {
    let name = node.label.borrow().clone()?;
    let label = (!name.is_empty()).then(|| pb::NodeLabel { name, ..Default::default() });
    Some(pb::NodeLabels { node_labels: label.into_iter().collect() })
}

fn registration(node: &NodeManager) -> pb::RegisterNodeManagerRequest {
    let containers = node.containers.borrow();
    let statuses = containers.values().map(|container| {
        let (status, token) = (container.status(), container.record().token.clone());
        pb::NmContainerStatus {
            container_id: status.container_id,
            container_state: status.state,
            diagnostics: status.diagnostics.unwrap_or_default(),
            container_exit_status: status.exit_status,
            resource: token.resource,
            priority: token.priority,
            creation_time: token.creation_time,
            node_label_expression: token.node_label_expression,
            version: token.version,
            allocation_request_id: token.allocation_request_id,
        }
    });
    // A server that has restarted has forgotten them.
    let apps = node.apps.borrow();
    let uploaded = apps.iter().filter(|(_, record)| record.logs.is_uploaded);
    let reports = uploaded
        .map(|(&app, _)| log_aggregation::report(app, pb::LogAggregationStatus::Succeeded, String::new()));
    pb::RegisterNodeManagerRequest {
        node_id: put_node(&node.context.node_id),
        http_port: node.context.http_port.into(),
        resource: node.size.borrow().clone(),
        nm_version: format!("{HADOOP_VERSION}{AGENT_MARK}{}", env!("CARGO_PKG_VERSION")),
        container_statuses: statuses.collect(),
        running_applications: node.running_apps().iter().map(Wired::to_wire).collect(),
        node_labels: labels(node),
        log_aggregation_reports_for_apps: reports.collect(),
        physical_resource: Some(machine::hardware()),
        node_status: Some(status(node, 0)),
    }
}

fn heartbeat(node: &NodeManager, response_id: i32) -> pb::NodeHeartbeatRequest {
    let rm = node.rm.borrow();
    // Only a key's id is read, so its bytes do not travel again.
    let id_of = |keys: &NodeKeys| pb::MasterKey { key_id: keys.newest().id(), bytes: Vec::new() };
    let uses: Vec<_> =
        node.containers.borrow().values().filter_map(|container| container.take_use()).collect();
    pb::NodeHeartbeatRequest {
        container_uses: (!uses.is_empty()).then(|| ContainerUses { uses }.encode_to_vec()),
        node_status: status(node, response_id),
        token_sequence_no: node.context.security.token_sequence_number(),
        last_known_container_token_master_key: rm.as_ref().map(|rm| id_of(&rm.container_keys)),
        last_known_nm_token_master_key: node.context.node_keys.lock().as_ref().map(id_of),
        // The server may have refused a script's label until an administrator added it.
        node_labels: labels(node).filter(|_| node.context.settings.label_script.is_some()),
        log_aggregation_reports_for_apps: node
            .log_aggregation
            .iter()
            .flat_map(|it| it.take_reports())
            .collect(),
    }
}

fn apply_response(
    node: &Rc<NodeManager>,
    response: pb::NodeHeartbeatResponse,
    reported: &[pb::ContainerStatus],
) {
    if let Some(rm) = &mut *node.rm.borrow_mut() {
        response.container_token_master_key.into_iter().for_each(|key| rm.container_keys.learn(key));
    }
    if let Some((keys, key)) = node.context.node_keys.lock().as_mut().zip(response.nm_token_master_key) {
        keys.learn(key);
    }
    let is_here = |app| node.apps.borrow().contains_key(&app);
    node.context.security.take_system_credentials(
        response.token_sequence_no,
        &response.system_credentials_for_apps,
        is_here,
    );
    response.resource.map(|size| node.size.replace(size));
    let find = |id| node.container(ContainerId::from_wire(id));
    for container in response.containers_to_cleanup.into_iter().filter_map(find) {
        node.stop(&container, ContainerExit::new(exit::KILLED_BY_RM, "Container Killed by ResourceManager"));
    }
    for request in response.containers_to_signal {
        find(request.container_id).inspect(|container| container.signal(request.command()));
    }
    for granted in response.containers_to_update {
        find(granted.id).inspect(|container| node.resize(container, granted.resource, granted.version));
    }
    response
        .applications_to_cleanup
        .into_iter()
        .for_each(|app| app_cleanup::end_app(node, AppId::from_wire(app)));

    // No AM is left to take note of an ended application's containers, so one report of them is enough.
    let complete = reported.iter().filter(|status| status.state() == pb::ContainerState::Complete);
    let orphans = complete
        .map(|status| ContainerId::from_wire(status.container_id))
        .filter(|id| !node.is_running(id.app()));
    let noted = response.containers_to_be_removed_from_nm.into_iter().map(ContainerId::from_wire);
    noted.chain(orphans).for_each(|id| node.forget(id));
}
