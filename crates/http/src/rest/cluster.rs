//! The cluster as a whole.

use actix_web::{HttpRequest, HttpResponse};
use heddle_actors::cluster::NodeState;
use heddle_service::ElectionReader;
use heddle_wire::HADOOP_VERSION;

use super::doc::{Doc, Format, Root, fields};
use crate::call::{Call, Reply};
use crate::figures;
use crate::figures::VERSION;

/// What a standby can say too.
pub struct Info<'a> {
    pub timestamp: u64,
    pub leads: bool,
    pub has_store: bool,
    pub election: Option<&'a ElectionReader>,
}

impl Info<'_> {
    pub fn answer(&self, request: &HttpRequest) -> HttpResponse {
        let build = format!("{HADOOP_VERSION} from Heddle {VERSION}");
        // The nearest of Hadoop's stores.
        let (store, zookeeper) = match self.election.map(|election| election.is_connected()) {
            Some(is_connected) => ("ZK", if is_connected { "CONNECTED" } else { "CONNECTING" }),
            None => (if self.has_store { "Leveldb" } else { "Null" }, "ResourceManager HA is not enabled."),
        };
        let format = Format::accepted_by(request);
        let mut doc = Doc::new(format, Root::Wrapped("clusterInfo"), None);
        fields!(doc;
            "id" => self.timestamp,
            "startedOn" => self.timestamp,
            "state" => "STARTED",
            "haState" => if self.leads { "ACTIVE" } else { "STANDBY" },
            "rmStateStoreName" => format!("org.apache.hadoop.yarn.server.resourcemanager.recovery.{store}RMStateStore"),
            "resourceManagerVersion" => HADOOP_VERSION,
            "resourceManagerBuildVersion" => build,
            "resourceManagerVersionBuiltOn" => "",
            "hadoopVersion" => HADOOP_VERSION,
            "hadoopBuildVersion" => build,
            "hadoopVersionBuiltOn" => "",
            "haZooKeeperConnectionState" => zookeeper,
        );
        HttpResponse::Ok().content_type(format.content_type()).body(doc.finish())
    }
}

pub async fn info(call: &Call) -> Reply {
    let (service, cluster) = (&call.service, call.cluster());
    let (leads, has_store) = (cluster.require_leading().is_ok(), service.store_figures().is_some());
    Ok(Info { timestamp: cluster.timestamp(), leads, has_store, election: service.election.as_ref() }
        .answer(&call.request))
}

pub async fn user_info(call: &Call) -> Reply {
    let viewer = call.viewer().await?;
    call.answer(Root::Bare("clusterUserInfo"), |doc| {
        fields!(doc; "rmLoginUser" => call.service.security.own_user(), "requestedUser" => viewer.who().user);
    })
}

/// Every figure covers all partitions, so that the parts add up to the totals.
pub async fn metrics(call: &Call) -> Reply {
    call.answer_at_length(Root::Wrapped("clusterMetrics"), |doc, service| {
        let (cluster, view) = (&service.cluster, service.cluster.view());
        let (apps, usage, available) = (cluster.app_counts(), view.root().usage.sum(), figures::available(&view));
        let nodes = cluster.nodes();
        let count = |state| nodes.iter().filter(|node| node.state == state).count();
        let utilised = figures::utilised(&nodes);
        fields!(doc;
            "appsSubmitted" => apps.submitted,
            "appsCompleted" => apps.finished,
            "appsPending" => apps.accepted,
            "appsRunning" => apps.running,
            "appsFailed" => apps.failed,
            "appsKilled" => apps.killed,
            "reservedMB" => usage.reserved.amount.mb(),
            "availableMB" => available.mb(),
            "allocatedMB" => usage.allocated.amount.mb(),
            "pendingMB" => usage.pending.amount.mb(),
            "reservedVirtualCores" => usage.reserved.amount.vcores(),
            "availableVirtualCores" => available.vcores(),
            "allocatedVirtualCores" => usage.allocated.amount.vcores(),
            "pendingVirtualCores" => usage.pending.amount.vcores(),
            "containersAllocated" => usage.allocated.containers,
            "containersReserved" => usage.reserved.containers,
            "containersPending" => usage.pending.containers,
            "totalMB" => view.total.mb(),
            "utilizedMB" => utilised.mb(),
            "totalVirtualCores" => view.total.vcores(),
            "utilizedVirtualCores" => utilised.vcores(),
            "utilizedMBPercent" => figures::percent(utilised.mb(), view.total.mb()) as i32,
            "utilizedVirtualCoresPercent" => figures::percent(utilised.vcores(), view.total.vcores()) as i32,
            // Hadoop's own value for "not measured".
            "rmSchedulerBusyPercent" => -1,
            "totalNodes" => nodes.len(),
            "lostNodes" => count(NodeState::Lost),
            "unhealthyNodes" => count(NodeState::Unhealthy),
            "decommissioningNodes" => count(NodeState::Decommissioning),
            "decommissionedNodes" => count(NodeState::Decommissioned),
            "rebootedNodes" => count(NodeState::Rebooted),
            "activeNodes" => count(NodeState::Running),
            "shutdownNodes" => count(NodeState::Shutdown),
            "containerAssignedPerSecond" => service.meters.grants_per_second(),
            "crossPartitionMetricsAvailable" => view.config.as_capacity().is_some(),
            "rmEventQueueSize" => cluster.backlogs().nodes.count() + cluster.backlogs().apps.count(),
            "schedulerEventQueueSize" => cluster.backlogs().allocator.count(),
        );
        if view.config.as_capacity().is_some() {
            fields!(doc;
                "totalUsedResourcesAcrossPartition" => usage.held(),
                "totalClusterResourcesAcrossPartition" => view.total,
                "totalReservedResourcesAcrossPartition" => usage.reserved.amount,
                "totalAllocatedContainersAcrossPartition" => usage.allocated.containers + usage.reserved.containers,
            );
        } else {
            doc.put("totalAllocatedContainersAcrossPartition", &0);
        }
    })
    .await
}
