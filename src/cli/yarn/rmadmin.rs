//! `heddle rmadmin`

use std::time::Duration;

use clap::ArgGroup;
use heddle_api::model::{ConfChange, ConfDifference, ConfVersion, Node};
use heddle_api::text::{moment, plain};
use serde_json::{Value, json};
use ureq::http::Method;

use super::client::{Client, Failure, Target};
use super::text::paragraph;
use super::{Done, failover};
use crate::cli::values::BadValue;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)), rename_all = "camelCase", arg_required_else_help = true)]
pub struct Arguments {
    /// Read the scheduler's files again
    #[arg(long, group = "action")]
    refresh_queues: bool,
    /// Show the settings that were changed through scheduler-conf, and differ from the files
    #[arg(long, group = "action")]
    list_conf_changes: bool,
    /// Drop the changes made through scheduler-conf, and read the files again
    #[arg(long, group = "action")]
    drop_conf_changes: bool,
    /// List the versions of the queues' settings, with who changed what
    #[arg(long, group = "action")]
    list_conf_versions: bool,
    /// Compare a version with another, or with the latest
    #[arg(long, group = "action", num_args = 1..=2, value_names = ["FROM", "TO"])]
    diff_conf_versions: Vec<u32>,
    /// Put Capacity's settings back as they were in a version
    #[arg(long, group = "action", value_name = "VERSION")]
    rollback_conf: Option<u32>,
    /// Read the include and exclude lists again
    #[arg(long, group = "action")]
    refresh_nodes: bool,
    /// With -refreshNodes: let nodes finish their work, for at most this long
    #[arg(short, long, value_name = "SECONDS", requires = "refresh_nodes", allow_negative_numbers = true)]
    graceful: Option<Option<i32>>,
    /// With -graceful: wait until they have left
    #[arg(long = "client", requires = "graceful")]
    waits: bool,
    /// With -graceful: return at once (the default)
    #[arg(long = "server", requires = "graceful", conflicts_with = "waits")]
    returns: bool,
    /// Forget which groups each user is in
    #[arg(long, group = "action")]
    refresh_user_to_groups_mappings: bool,
    /// Declare labels: "gpu,ssd(exclusive=false)"
    #[arg(long, group = "action", value_name = "LABELS", value_parser = read_labels)]
    add_to_cluster_node_labels: Option<Value>,
    /// Remove labels: "gpu,ssd"
    #[arg(long, group = "action", value_name = "LABELS")]
    remove_from_cluster_node_labels: Option<String>,
    /// Label nodes as ASSIGNMENTS says
    #[arg(long, group = "action", requires = "assignments")]
    replace_labels_on_node: bool,
    /// With -replaceLabelsOnNode: "host1=gpu host2:8041=ssd host3="
    #[arg(requires = "replace_labels_on_node")]
    assignments: Vec<String>,
    /// With -replaceLabelsOnNode: refuse a node that has never registered
    #[arg(long, requires = "replace_labels_on_node")]
    fail_on_unknown_nodes: bool,
    /// Resize a node
    #[arg(long, group = "action", num_args = 3, value_names = ["HOST:PORT", "MB", "VCORES"])]
    update_node_resource: Vec<String>,
    #[command(flatten)]
    failover: failover::Arguments,
    #[command(flatten)]
    target: Target,
}

fn read_labels(text: &str) -> Result<Value, BadValue> {
    let label = |text: &str| {
        let (name, property) = text.split_once('(').unwrap_or((text, "exclusive=true)"));
        match &*property.replace(' ', "").to_ascii_lowercase() {
            "exclusive=true)" => Ok(json!({ "name": name.trim(), "exclusivity": true })),
            "exclusive=false)" => Ok(json!({ "name": name.trim(), "exclusivity": false })),
            _ => Err(BadValue::Label(text.into())),
        }
    };
    let labels: Vec<_> = text
        .split(',')
        .map(str::trim)
        .filter(|text| !text.is_empty())
        .map(label)
        .collect::<Result<_, _>>()?;
    if labels.is_empty() { Err(BadValue::NoLabel) } else { Ok(json!({ "nodeLabelInfo": labels })) }
}

pub fn run(arguments: Arguments) -> Done {
    let client = arguments.target.connect()?;
    if let Some(done) = arguments.failover.run(&client) {
        return done;
    }
    let post = |path: &[&str], query: &[(&str, &str)], body: &Value| {
        client.api.change(Method::POST, path, query, body)
    };
    let conf_changes = || client.api.get::<Vec<ConfChange>>(&["admin", "conf-changes"], &[]);
    let message = if arguments.refresh_queues {
        client.api.administer(&["refresh-queues"], &[])?;
        // The refresh is done, whatever becomes of this question.
        let kept = conf_changes().ok().filter(|changes| !changes.is_empty());
        let kept = kept.map(|changes| format!("\n{}", describe(&changes).trim_end())).unwrap_or_default();
        let message = format!("The queues are refreshed.{kept}");
        return client.show(&json!({ "message": message }), |_| format!("{message}\n"));
    } else if arguments.list_conf_changes {
        return client.show(&conf_changes()?, |changes| describe(changes));
    } else if arguments.list_conf_versions {
        let versions: Vec<ConfVersion> = client.api.get(&["admin", "conf-versions"], &[])?;
        return client.show(&versions, |versions| versions.iter().map(describe_version).collect());
    } else if let [from, to @ ..] = &arguments.diff_conf_versions[..] {
        let to = to.first().map(u32::to_string).unwrap_or_default();
        let difference: ConfDifference =
            client.api.get(&["admin", "conf-versions", &from.to_string(), "diff"], &[("to", &to)])?;
        return client.show(&difference, |it| if it.diff.is_empty() { "No setting differs.".to_owned() } else { paragraph(&it.diff, "") } + "\n");
    } else if let Some(version) = arguments.rollback_conf {
        let latest =
            || client.api.get::<Vec<ConfVersion>>(&["admin", "conf-versions"], &[("limit", "1")]).ok()?.pop();
        let before = latest().map(|it| it.version);
        client.api.administer(&["conf-versions", &version.to_string(), "rollback"], &[])?;
        let made = latest()
            .filter(|it| Some(it.version) != before)
            .as_ref()
            .map(describe_version)
            .unwrap_or_default();
        let message = format!("The settings of version {version} are in force.\n{made}");
        return client.show(&json!({ "message": message }), |_| message.clone());
    } else if arguments.drop_conf_changes {
        client.api.administer(&["drop-conf-changes"], &[])?;
        "The changes are dropped, and the files are in force."
    } else if arguments.refresh_nodes {
        refresh_nodes(&client, arguments.graceful, arguments.waits && !arguments.returns)?;
        "The nodes are refreshed."
    } else if let Some(labels) = &arguments.add_to_cluster_node_labels {
        post(&["add-node-labels"], &[], labels)?;
        "The labels are declared."
    } else if let Some(labels) = &arguments.remove_from_cluster_node_labels {
        post(&["remove-node-labels"], &[("labels", labels)], &Value::Null)?;
        "The labels are removed."
    } else if arguments.replace_labels_on_node {
        relabel(&client, &arguments.assignments.join(" "), arguments.fail_on_unknown_nodes)?;
        "The nodes are labelled."
    } else if let [node, mb, vcores] = &arguments.update_node_resource[..] {
        post(&["nodes", node, "resource"], &[], &json!({ "resource": { "memory": mb, "vCores": vcores } }))?;
        "The node is resized."
    } else {
        client.api.administer(&["refresh-groups"], &[])?;
        "Groups will be looked up afresh."
    };
    client.confirm(message)
}

fn describe_version(ConfVersion { version, at, user, how, diff }: &ConfVersion) -> String {
    let by = user.as_ref().map(|user| format!(" by {}", plain(user))).unwrap_or_default();
    // The first has every setting.
    let diff = if *version == 1 { String::new() } else { format!("  {}\n", paragraph(diff, "  ")) };
    format!("Version {version}, {}, {}{by}\n{diff}", moment(*at), plain(how))
}

fn describe(changes: &[ConfChange]) -> String {
    if changes.is_empty() {
        return "No setting differs from the files.\n".to_owned();
    }
    let shown =
        |value: &Option<String>| value.as_ref().map_or("not set".to_owned(), |value| format!("{value:?}"));
    let line = |change: &ConfChange| {
        format!(
            "  {} is {} (in the files: {})\n",
            plain(&change.key),
            shown(&change.value),
            shown(&change.in_files)
        )
    };
    format!(
        "These changes made through scheduler-conf are in force. `heddle rmadmin -dropConfChanges` drops them.\n{}",
        changes.iter().map(line).collect::<String>()
    )
}

/// A negative timeout, like none, leaves the choice to the server's settings.
fn refresh_nodes(client: &Client, graceful: Option<Option<i32>>, waits: bool) -> Done {
    let timeout = graceful.flatten().filter(|&seconds| seconds >= 0).map(|seconds| seconds.to_string());
    client.api.administer(
        &["refresh-nodes"],
        &[("graceful", &graceful.is_some().to_string()), ("timeout", &timeout.unwrap_or_default())],
    )?;
    while waits && !client.api.get::<Vec<Node>>(&["nodes"], &[("states", "DECOMMISSIONING")])?.is_empty() {
        std::thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}

fn relabel(client: &Client, assignments: &str, only_known: bool) -> Done {
    // Hadoop 2 wrote `node,label`.
    let pairs: Vec<_> = assignments
        .split_whitespace()
        .map(|word| word.split_once(['=', ',']).unwrap_or((word, "")))
        .collect();
    if only_known {
        let nodes: Vec<Node> = client.api.get(&["nodes"], &[])?;
        let is_known = |name: &str| {
            nodes
                .iter()
                .any(|node| node.id == name || node.id.rsplit_once(':').is_some_and(|(host, _)| host == name))
        };
        if let Some((unknown, _)) = pairs.iter().find(|(node, _)| !is_known(node)) {
            return Err(Failure::Refused(format!(
                "No label is changed, since the node {unknown} is unknown."
            )));
        }
    }
    let entries = pairs
        .iter()
        .map(|(node, labels)| json!({ "nodeId": node, "labels": labels.split(',').collect::<Vec<_>>() }));
    Ok(client.api.change(
        Method::POST,
        &["replace-node-to-labels"],
        &[],
        &json!({ "nodeToLabels": Value::from_iter(entries) }),
    )?)
}
