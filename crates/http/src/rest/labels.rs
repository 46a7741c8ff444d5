//! Node labels.

use heddle_actors::cluster::Labels;
use heddle_api::text::DEFAULT_PARTITION;
use heddle_policy::NodeId;
use heddle_policy::view::SchedulerView;
use heddle_service::UnknownNodes;

use super::doc::{Doc, Root, fields};
use super::done;
use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::query::Query;

const LABELS: Root = Root::Quoted("nodeLabelsInfo");

fn write_label(doc: &mut Doc, labels: &Labels, label: &str) {
    let name = if label.is_empty() { DEFAULT_PARTITION } else { label };
    fields!(doc; "name" => name, "exclusivity" => labels.declared.get(label).copied().unwrap_or(true));
}

fn write_size(doc: &mut Doc, view: &SchedulerView, label: &str) {
    let total = view.partition(label).map(|at| view.partitions[at.index()].total).unwrap_or_default();
    doc.object("partitionInfo", |doc| doc.put("resourceAvailable", &total));
}

pub async fn declared(call: &Call) -> Reply {
    let (labels, view) = (call.cluster().labels(), call.cluster().view());
    call.answer(LABELS, |doc| {
        doc.list("nodeLabelInfo", labels.declared.keys(), |doc, label| {
            write_label(doc, &labels, label);
            write_size(doc, &view, label);
        });
    })
}

pub async fn partitions(call: &Call) -> Reply {
    let (labels, view) = (call.cluster().labels(), call.cluster().view());
    let partitions =
        view.partitions.iter().filter(|partition| partition.declared || partition.label.is_empty());
    call.answer(LABELS, |doc| {
        doc.list("nodeLabelInfo", partitions, |doc, partition| {
            write_label(doc, &labels, &partition.label);
            write_size(doc, &view, &partition.label);
            doc.put("activeNMs", &partition.nodes);
        });
    })
}

pub async fn of_node(call: &Call) -> Reply {
    let (labels, id) = (call.cluster().labels(), node_or_host(&call.segment("node"))?);
    call.answer(LABELS, |doc| {
        doc.list("nodeLabelInfo", call.service.label_of(&id), |doc, label| write_label(doc, &labels, &label));
    })
}

pub async fn by_node(call: &Call) -> Reply {
    call.answer_at_length(Root::Quoted("nodeToLabelsInfo"), |doc, service| {
        let labels = service.cluster.labels();
        doc.object("nodeToLabels", |doc| {
            doc.list("entry", service.labels_by_node(), |doc, (node, label)| {
                doc.put("key", &node);
                doc.object("value", |doc| {
                    doc.object("nodeLabelInfo", |doc| write_label(doc, &labels, &label))
                });
            });
        });
    })
    .await
}

pub async fn by_label(call: &Call) -> Reply {
    let wanted: Vec<_> = call.query.list("labels").map(String::from).collect();
    call.answer_at_length(Root::Quoted("labelsToNodesInfo"), move |doc, service| {
        let (labels, view) = (service.cluster.labels(), service.cluster.view());
        doc.object("labelsToNodes", |doc| {
            doc.list("entry", service.nodes_by_label(&wanted), |doc, (label, nodes)| {
                doc.object("key", |doc| write_label(doc, &labels, &label));
                doc.object("value", |doc| {
                    doc.texts("nodes", nodes.iter().map(NodeId::to_string));
                    write_size(doc, &view, &label);
                });
            });
        });
    })
    .await
}

pub async fn add(call: &Call) -> Reply {
    let admin = call.admin().await?;
    let body = call.fields("nodeLabelsInfo")?;
    body.only(&["nodeLabelInfo"])?;
    let labels = body
        .all("nodeLabelInfo")
        .map(|label| Ok((label.required("name")?, label.flag("exclusivity")?.unwrap_or(false))));
    call.service.declare_labels(&admin, &labels.collect::<Result<Vec<_>, Fault>>()?).await?;
    done()
}

/// Hadoop's clients send them in the query or as a form.
fn named_labels(call: &Call) -> Vec<String> {
    let form = Query::parse(&call.body);
    call.query.list("labels").chain(form.list("labels")).map(String::from).collect()
}

pub async fn remove(call: &Call) -> Reply {
    let admin = call.admin().await?;
    let labels = named_labels(call);
    if labels.is_empty() {
        return Err(Fault::bad_request("The parameter labels is missing"));
    }
    call.service.remove_labels(&admin, &labels).await?;
    done()
}

/// A host alone stands for all its nodes.
fn node_or_host(text: &str) -> Result<NodeId, Fault> {
    let text = text.trim();
    Ok(if text.contains(':') { text.parse()? } else { format!("{text}:0").parse()? })
}

pub async fn replace_on_node(call: &Call) -> Reply {
    let admin = call.admin().await?;
    // No label means that the node's is taken away, so one in a form that is not read must not pass for none.
    let form = Query::parse(call.body.trim_ascii());
    let is_known =
        |key: &str| ["labels", "user.name", "{}", "null"].contains(&key) || key.eq_ignore_ascii_case("doAs");
    if named_labels(call).is_empty() && call.query.0.iter().chain(&form.0).any(|(key, _)| !is_known(key)) {
        return Err(Fault::bad_request("Name the label in the parameter labels, as in ?labels=gpu"));
    }
    let labels = [(node_or_host(&call.segment("node"))?, named_labels(call))];
    call.service.replace_labels(&admin, &labels, UnknownNodes::Allowed).await?;
    done()
}

pub async fn replace(call: &Call) -> Reply {
    let admin = call.admin().await?;
    let body = call.fields("nodeToLabelsName")?;
    body.only(&["nodeToLabels"])?;
    let assignments = body.all("nodeToLabels").map(|entry| {
        // A misspelt `labels` would take the node's label away.
        entry.only(&["nodeId", "labels"])?;
        let labels = entry.all("labels").map(|label| label.own_text().to_owned()).collect();
        Ok((node_or_host(&entry.required::<String>("nodeId")?)?, labels))
    });
    let assignments = assignments.collect::<Result<Vec<_>, Fault>>()?;
    call.service.replace_labels(&admin, &assignments, UnknownNodes::Allowed).await?;
    done()
}
