//! Nodes: the list, one of them, and resizing.

use heddle_actors::cluster::NodeRecord;
use heddle_convert::read_wanted_size;
use heddle_policy::Resources;

use super::doc::{Doc, Root, fields};
use super::submit::read_resource;
use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::figures::percent;

pub async fn list(call: &Call) -> Reply {
    call.answer_with_list((Root::Wrapped("nodes"), "node"), call.nodes().await?, |doc, _, node| {
        write(doc, node)
    })
}

pub async fn one(call: &Call) -> Reply {
    let node = call.node()?;
    call.answer(Root::Wrapped("node"), |doc| write(doc, &node))
}

pub async fn resize(call: &Call) -> Reply {
    let admin = call.admin().await?;
    let (node, body) = (call.node()?, call.fields("resourceOption")?);
    let resource = body.get("resource").ok_or_else(|| Fault::bad_request("The field resource is missing"))?;
    // A submission may leave them out. A node would be cut down to one.
    resource.required::<i32>("vCores")?;
    let total = read_wanted_size(&read_resource(resource)?, &call.service.types)?;
    call.service.resize_nodes(&admin, &[(node.id, total)]).await?;
    call.answer(Root::Wrapped("resourceInfo"), |doc| doc.amount(total))
}

fn write(doc: &mut Doc, node: &NodeRecord) {
    let is_scheduled = node.state.is_scheduled();
    let (used, free) =
        if is_scheduled { (node.used, node.free()) } else { (Resources::NONE, Resources::NONE) };
    let load = node.utilisation.unwrap_or_default();
    fields!(doc;
        "rack" => node.rack,
        "state" => node.state.name(),
        "id" => node.id,
        "nodeHostName" => node.id.host,
        "nodeHTTPAddress" => if node.state.is_active() { format!("{}:{}", node.id.host, node.http_port) } else { String::new() },
        "lastHealthUpdate" => node.health_checked,
        "version" => node.version,
        "healthReport" => node.health_report.as_deref().unwrap_or(""),
        "numContainers" => node.containers,
        "usedMemoryMB" => used.mb(),
        "availMemoryMB" => free.mb(),
        "usedVirtualCores" => used.vcores(),
        "availableVirtualCores" => free.vcores(),
        "memUtilization" => percent(load.node.physical_mb, node.total.mb()),
        "cpuUtilization" => load.node.vcores * 100.0 / node.total.vcores() as f32,
        "numRunningOpportContainers" => 0,
        "usedMemoryOpportGB" => 0,
        "usedVirtualCoresOpport" => 0,
        "numQueuedContainers" => 0,
        "usedResource" => is_scheduled.then_some(used),
        "availableResource" => is_scheduled.then_some(free),
        "totalResource" => node.total,
    );
    doc.texts("nodeLabels", Some(&node.label).filter(|label| !label.is_empty()));
    doc.empty("allocationTags");
    doc.empty("nodeAttributesInfo");
    doc.object("resourceUtilization", |doc| {
        fields!(doc;
            "nodePhysicalMemoryMB" => load.node.physical_mb,
            "nodeVirtualMemoryMB" => load.node.virtual_mb,
            "nodeCPUUsage" => load.node.vcores,
            "aggregatedContainersPhysicalMemoryMB" => load.containers.physical_mb,
            "aggregatedContainersVirtualMemoryMB" => load.containers.virtual_mb,
            "containersCPUUsage" => load.containers.vcores,
        );
    });
}
