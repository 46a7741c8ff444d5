//! A granted container, as Hadoop's messages carry it.

use heddle_actors::cluster::AppDetails;
use heddle_convert::{Wired, put_node, put_size};
use heddle_policy::container::Container;
use heddle_policy::{Millis, Partition};
use heddle_security::master_keys::MasterKeys;
use heddle_service::Service;
use heddle_wire::tokens::Identifier;
use heddle_wire::{Message, messages as pb};

/// A container with the token that lets its application start it, until `expires` on the wall clock.
pub fn grant(
    service: &Service,
    container: &Container,
    app: &AppDetails,
    rings: &MasterKeys,
    expires: Millis,
) -> pb::Container {
    let (cluster, node) = (&service.cluster, &container.node);
    let (resource, address) = (put_size(container.size, &service.types), node.id.to_string());
    let priority = pb::Priority { priority: container.key.priority };
    let label =
        |partition: Partition| Some(cluster.view().partitions.get(partition.index())?.label.to_string());
    let kind = if container.is_am { pb::ContainerType::ApplicationMaster } else { pb::ContainerType::Task };
    let identifier = pb::ContainerTokenIdentifier {
        container_id: container.id.to_wire(),
        nm_host_addr: address.clone(),
        app_submitter: app.owner.user.to_string(),
        resource: resource.clone(),
        expiry_time_stamp: expires.try_into().unwrap_or(i64::MAX),
        master_key_id: 0,
        rm_identifier: cluster.timestamp() as i64,
        priority,
        creation_time: cluster.clock().to_wall(container.granted_at) as i64,
        log_aggregation_context: app.log_aggregation.as_deref().and_then(|bytes| Message::decode(bytes).ok()),
        node_label_expression: Some(container.origin.partition)
            .filter(|&at| at != Partition::DEFAULT)
            .and_then(label),
        container_type: kind.into(),
        version: container.version as i32,
        allocation_request_id: container.key.request_id,
        submitter_is_proved: app.is_owner_proved.then_some(true),
    };
    pb::Container {
        id: identifier.container_id,
        node_id: put_node(&node.id),
        node_http_address: format!("{}:{}", node.id.host, node.http_port),
        resource,
        priority,
        allocation_request_id: identifier.allocation_request_id,
        version: identifier.version,
        container_token: Some(identifier.issue(rings.container.current(), address)),
    }
}
