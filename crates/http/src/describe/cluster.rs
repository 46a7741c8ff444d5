//! The cluster as a whole, and what happens in it.

use heddle_actors::cluster;
use heddle_api::model::{Amount, AppCounts, Event, Label, Overview, RpcPorts, Standby, Usage};
use heddle_conf::HaPeer;
use heddle_service::Service;

use crate::figures::{self, VERSION};

fn standby(peer: &HaPeer) -> Standby {
    Standby { id: peer.id.clone(), client: peer.client.to_string(), scheduler: peer.scheduler.to_string() }
}

pub fn overview(service: &Service) -> Overview {
    let (cluster, view) = (&service.cluster, service.cluster.view());
    let (types, now) = (&view.config.types, cluster.now());
    let cluster::AppStateCounts { submitted, accepted, running, finished, failed, killed } =
        cluster.app_counts();
    let nodes = cluster.node_counts().into_iter().filter(|&(_, count)| count > 0);
    let labelled =
        view.partitions.iter().filter(|partition| partition.declared && !partition.label.is_empty());
    let labels = labelled.map(|partition| Label {
        name: partition.label.to_string(),
        exclusive: partition.exclusive,
        nodes: partition.nodes,
        total: Amount::of(partition.total, types),
    });
    Overview {
        version: VERSION.into(),
        scheduler: view.config.kind.name().into(),
        started_at: cluster.timestamp(),
        now,
        total: Amount::of(view.total, types),
        usage: Usage::of(view.root().usage.sum(), types),
        grants_per_second: service.meters.grants_per_second(),
        nodes: nodes.map(|(state, count)| (state.to_string(), count)).collect(),
        apps: AppCounts { submitted, accepted, running, finished, failed, killed },
        waiting: super::queue::waiting(&figures::Waiting::by_queue(&view)[0], now),
        labels: labels.collect(),
        refresh_refusal: service.meters.refreshes().refusal,
        rpc_ports: RpcPorts {
            client: service.addresses.client.port,
            scheduler: service.addresses.scheduler.port,
        },
        standbys: service.election.iter().flat_map(|election| election.others()).map(standby).collect(),
        uses_kerberos: service.security.uses_kerberos(),
        nodes_use_tls: service.loaded().server.web.is_https_only(),
    }
}

pub fn event(event: cluster::Event) -> Event {
    match event {
        cluster::Event::App(app) => Event::App {
            app: app.id.to_string(),
            state: app.state.to_string(),
            queue: app.queue.to_string(),
            user: app.user().to_string(),
            attempt: app.attempt().id.to_string(),
        },
        cluster::Event::Node(node) => {
            Event::Node { node: node.id.to_string(), state: node.state.to_string() }
        }
        cluster::Event::Refresh { at, refusal } => Event::Refresh { at, refusal },
        cluster::Event::Preempted { at, container, queue } => Event::Preemption {
            at,
            container: container.id.to_string(),
            app: container.id.app().to_string(),
            queue: queue.to_string(),
        },
    }
}
