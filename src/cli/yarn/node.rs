//! `heddle node` and `heddle cluster`

use clap::ArgGroup;
use heddle_api::model::{Amount, Load, Node, Overview};
use heddle_api::text::moment;
use heddle_policy::NodeId;

use super::Done;
use super::client::Target;
use super::text::{columns, report};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)), rename_all = "camelCase", arg_required_else_help = true)]
pub struct Nodes {
    /// List the running nodes
    #[arg(long, group = "action")]
    list: bool,
    /// With -list: nodes in every state
    #[arg(long)]
    all: bool,
    /// With -list: nodes in these states, joined by commas
    #[arg(long, num_args = 1.., default_value = "RUNNING")]
    states: Vec<String>,
    /// With -list: each node's resources too
    #[arg(long)]
    show_details: bool,
    /// Show one node
    #[arg(long, group = "action", value_name = "HOST:PORT")]
    status: Option<NodeId>,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Cluster {
    /// List the cluster's labels
    #[arg(long, visible_alias = "lnl", required = true)]
    list_node_labels: bool,
    #[command(flatten)]
    target: Target,
}

pub fn nodes(arguments: Nodes) -> Done {
    const WIDTHS: [usize; 4] = [16, 15, 17, 28];
    let client = arguments.target.connect()?;
    if let Some(id) = arguments.status {
        return client.show(&client.api.get(&["nodes", &id.to_string()], &[])?, status);
    }
    let states = if arguments.all { String::new() } else { arguments.states.join(",") };
    client.show(&client.api.get::<Vec<Node>>(&["nodes"], &[("states", &states)])?, |nodes| {
        let mut out = format!("Total Nodes:{}\n", nodes.len());
        out += &columns(
            WIDTHS,
            [&"Node-Id", &"Node-State", &"Node-Http-Address", &"Number-of-Running-Containers"],
        );
        for node in nodes {
            out += &columns(WIDTHS, [&node.id, &node.state, &node.http_address, &node.containers]);
            if arguments.show_details {
                out += &details(node);
            }
        }
        out
    })
}

fn load(load: &Option<Load>) -> String {
    let words = |load: &Load| {
        format!("PMem:{} MB, VMem:{} MB, VCores:{:?}", load.physical_mb, load.virtual_mb, load.vcores)
    };
    load.as_ref().map(words).unwrap_or_default()
}

fn details(node: &Node) -> String {
    let amount = |amount: &Amount| {
        let others: String = amount.other.iter().map(|(name, value)| format!(", {name}: {value}")).collect();
        format!("<memory:{}, vCores:{}{others}>", amount.mb, amount.vcores)
    };
    let fields = report(&[
        ("Configured Resources", &amount(&node.total)),
        ("Allocated Resources", &amount(&node.used)),
        ("Resource Utilization by Node", &load(&node.machine_load)),
        ("Resource Utilization by Containers", &load(&node.container_load)),
        ("Node-Labels", &node.label),
    ]);
    format!("Detailed Node Information :\n{fields}")
}

fn status(node: &Node) -> String {
    let fields = report(&[
        ("Node-Id", &node.id),
        ("Rack", &node.rack),
        ("Node-State", &node.state),
        ("Node-Http-Address", &node.http_address),
        ("Last-Health-Update", &moment(node.health_checked_at)),
        ("Health-Report", &node.health_report.as_deref().unwrap_or("")),
        ("Containers", &node.containers),
        ("Memory-Used", &format!("{}MB", node.used.mb)),
        ("Memory-Capacity", &format!("{}MB", node.total.mb)),
        ("CPU-Used", &format!("{} vcores", node.used.vcores)),
        ("CPU-Capacity", &format!("{} vcores", node.total.vcores)),
        ("Node-Labels", &node.label),
        ("Node Attributes", &""),
        ("Resource Utilization by Node", &load(&node.machine_load)),
        ("Resource Utilization by Containers", &load(&node.container_load)),
    ]);
    format!("Node Report : \n{fields}")
}

pub fn cluster(arguments: Cluster) -> Done {
    let client = arguments.target.connect()?;
    client.show(&client.api.get::<Overview>(&["cluster"], &[])?.labels, |labels| {
        let labels: Vec<_> =
            labels.iter().map(|label| format!("<{}:exclusivity={}>", label.name, label.exclusive)).collect();
        format!("Node Labels: {}\n", heddle_api::text::plain(&labels.join(",")))
    })
}
