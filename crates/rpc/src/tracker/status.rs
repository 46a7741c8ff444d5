//! What a node says of itself and its containers.

use std::net::IpAddr;

use heddle_actors::cluster::{
    CallResult, Exit, LaunchBy, NodeRegistration, NodeReport, RecoveredContainer, Utilisation, Utilisations,
    check_size,
};
use heddle_convert::{Wired, read_node, read_port, read_size, some_text};
use heddle_policy::config::ResourceTypes;
use heddle_policy::request::AskKey;
use heddle_policy::{AppId, ContainerId, Name};
use heddle_wire::messages as pb;

pub fn read_registration(
    request: pb::RegisterNodeManagerRequest,
    from: Option<IpAddr>,
    types: &ResourceTypes,
) -> CallResult<NodeRegistration> {
    let status =
        pb::NodeStatus { containers_statuses: Vec::new(), ..request.node_status.unwrap_or_default() };
    let mut report = read_report(status, &[], request.node_labels);
    for status in &request.container_statuses {
        let exit = (status.container_exit_status, Some(status.diagnostics.as_str()));
        note_container(&mut report, status.container_id, status.container_state(), exit);
    }
    let running =
        request.container_statuses.iter().filter(|it| it.container_state() != pb::ContainerState::Complete);
    let recovered = running.filter_map(|status| read_survivor(status, types)).collect();
    Ok(NodeRegistration {
        recovered,
        address: request.node_id.host.parse().ok().or(from).map(|address| address.to_string().into()),
        http_port: read_port(request.http_port)?,
        version: request.nm_version.into(),
        launch_by: LaunchBy::Call,
        report,
        apps: request.running_applications.into_iter().map(AppId::from_wire).collect(),
        ..NodeRegistration::new(read_node(&request.node_id)?, read_size(&request.resource, types)?)
    })
}

/// One whose size cannot be read is stopped, which is better than turning the whole node away.
fn read_survivor(status: &pb::NmContainerStatus, types: &ResourceTypes) -> Option<RecoveredContainer> {
    Some(RecoveredContainer {
        id: ContainerId::from_wire(status.container_id),
        size: read_size(&status.resource, types).ok().filter(|&size| check_size(size, types).is_ok())?,
        key: AskKey { priority: status.priority.priority, request_id: status.allocation_request_id },
        version: status.version as u32,
        granted_at: status.creation_time.try_into().unwrap_or(0),
        is_labelled: !status.node_label_expression().is_empty(),
    })
}

pub fn read_report(
    status: pb::NodeStatus,
    running: &[pb::ContainerId],
    labels: Option<pb::NodeLabels>,
) -> NodeReport {
    let health = status.node_health_status.as_ref();
    let read_use = |used: Option<pb::ResourceUtilization>| {
        let used = used.unwrap_or_default();
        Utilisation { physical_mb: used.pmem.into(), virtual_mb: used.vmem.into(), vcores: used.cpu }
    };
    let (node, containers) = (status.node_utilization, status.containers_utilization);
    let mut report = NodeReport {
        running: running.iter().copied().map(ContainerId::from_wire).collect(),
        finished: Vec::new(),
        unhealthy: health.is_some_and(|health| !health.is_node_healthy),
        health_report: health.and_then(|health| some_text(&health.health_report)),
        health_checked: health.and_then(|health| health.last_health_report_time.try_into().ok()),
        utilisation: node
            .or(containers)
            .map(|_| Box::new(Utilisations { node: read_use(node), containers: read_use(containers) })),
        // Several labels join into a name that no label can have, and are refused as one.
        label: labels.map(|labels| {
            Name::from(labels.node_labels.into_iter().map(|label| label.name).collect::<Vec<_>>().join(","))
        }),
    };
    for status in &status.containers_statuses {
        let exit = (status.exit_status, status.diagnostics.as_deref());
        note_container(&mut report, status.container_id, status.state(), exit);
    }
    report
}

fn note_container(
    report: &mut NodeReport,
    id: pb::ContainerId,
    state: pb::ContainerState,
    (status, diagnostics): (i32, Option<&str>),
) {
    let container = ContainerId::from_wire(id);
    if state == pb::ContainerState::Complete {
        report.finished.push(Exit { container, status, diagnostics: diagnostics.and_then(some_text) });
    } else {
        report.running.push(container);
    }
}
