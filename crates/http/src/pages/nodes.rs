//! `/cluster/nodes`: a page of nodes.

use heddle_api::model::Node;
use heddle_api::text::{memory, span};
use maud::{Markup, html};

use super::frame::Tab;
use super::parts::{choices, count_cell, head, meter, pager, state};
use crate::call::{Call, Reply};
use crate::{describe, links};

const SHOWN: usize = 100;
const STATES: [(&str, &str, &str); 7] = [
    ("All", "states", ""),
    ("Running", "states", "RUNNING"),
    ("Unhealthy", "states", "UNHEALTHY"),
    ("Lost", "states", "LOST"),
    ("Decommissioning", "states", "DECOMMISSIONING"),
    ("Decommissioned", "states", "DECOMMISSIONED"),
    ("Shut down", "states", "SHUTDOWN"),
];

pub async fn show(call: &Call) -> Reply {
    let (mut nodes, offset) = (call.nodes().await?, call.query.number("offset")?.unwrap_or(0));
    call.page(Tab::Nodes, "Nodes".into(), move |service, place| {
        if let Some(part) = place.query.one("search").map(|text| text.trim().to_lowercase()) {
            nodes.retain(|node| format!("{} {} {}", node.id, node.rack, node.label).to_lowercase().contains(&part));
        }
        let (config, now) = (service.cluster.config(), service.cluster.wall());
        html! {
            section.card {
                div.tools { h1 { "Nodes" } (place.search("Host, rack or label")) }
                div.tools { (choices(place, &["states"], &STATES)) }
                @if nodes.is_empty() { p.empty { "No node matches." } } @else {
                    div.scroll { table {
                        (head(&["Node", "State", "Rack", "Label", "Memory", ">Used", ">Vcores", ">Containers", ">Last heard"]))
                        tbody { @for node in nodes.iter().skip(offset).take(SHOWN) { (row(&describe::node(node, &config.types), now)) } }
                    } }
                }
                (pager(place, offset, SHOWN, nodes.len()))
            }
        }
    })
    .await
}

fn row(node: &Node, now: u64) -> Markup {
    html! {
        tr {
            td.title { (node.id) @if let Some(report) = &node.health_report { small title=(report) { (report) } } }
            td { (state(&node.state)) }
            td.clip { (node.rack) }
            td.clip { (node.label) }
            td.gauge { (meter(node.used.mb, node.total.mb)) }
            td.number { (memory(node.used.mb)) " of " (memory(node.total.mb)) }
            td.number { (node.used.vcores) " of " (node.total.vcores) }
            (count_cell(node.containers as i64))
            td.number { (span(now.saturating_sub(node.last_heartbeat_at))) " ago" }
        }
    }
}

/// Hadoop's spelling, which bookmarks have.
pub async fn in_state(call: &Call) -> Reply {
    links::redirect(&call.place().to("/cluster/nodes", &[("states", &call.segment("state"))]))
}
