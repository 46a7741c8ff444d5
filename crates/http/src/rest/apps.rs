//! Applications: the list, one of them, and their statistics.

use heddle_actors::cluster::{AppRecord, AppState};
use heddle_policy::config::{SchedulerKind, short_name};
use heddle_policy::reason::Reason;
use heddle_policy::request::ANY;
use heddle_policy::view::{AppView, SchedulerView};
use heddle_policy::{Partition, Resources};
use heddle_service::links::container_log_url;
use heddle_service::listing::usage_percentages;
use heddle_service::{Service, Viewer};

use super::app_changes::write_timeouts;
use super::capacity::write_usage;
use super::doc::{Doc, Root, fields};
use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::logs::log_aggregation_status;
use crate::select::Selection;
use crate::{links, select};

const OPTIONAL: [&str; 5] =
    ["resourceRequests", "timeouts", "appNodeLabelExpression", "amNodeLabelExpression", "resourceInfo"];

/// Who reads, and which fields they asked to be spared.
struct Reader {
    who: Viewer,
    left_out: Vec<&'static str>,
}

pub async fn list(call: &Call) -> Reply {
    let (reader, limit) = (Reader::of(call).await?, select::limit(&call.query)?);
    let mut apps = Selection::read(call).await?.select(call).await?;
    apps.truncate(limit.unwrap_or(usize::MAX));
    call.answer_with_list((Root::Wrapped("apps"), "app"), apps, move |doc, service, app| {
        reader.write(doc, service, app)
    })
}

pub async fn one(call: &Call) -> Reply {
    let (reader, app) = (Reader::of(call).await?, call.app().await?);
    call.answer(Root::Wrapped("app"), |doc| reader.write(doc, &call.service, &app))
}

pub async fn statistics(call: &Call) -> Reply {
    let selection = Selection::read(call).await?;
    let filter = &selection.filter;
    let mut states = AppState::ALL.to_vec();
    states.retain(|state| filter.states.is_empty() || filter.states.contains(state));
    let kind = match &filter.kinds[..] {
        [] => "*".to_owned(),
        [kind] => kind.to_lowercase(),
        _ => return Err(Fault::bad_request("applicationTypes takes at most one type here")),
    };
    let apps = selection.select(call).await?;
    call.answer(Root::Wrapped("appStatInfo"), |doc| {
        doc.list("statItem", states, |doc, state| {
            let count = apps.iter().filter(|app| app.state == state).count();
            fields!(doc; "state" => state.name(), "type" => kind, "count" => count);
        });
    })
}

/// FIFO's one queue goes by its short name.
pub fn queue_name<'a>(view: &SchedulerView, app: &'a AppRecord) -> &'a str {
    match view.config.kind {
        SchedulerKind::Fifo(_) => short_name(&app.queue),
        _ => &app.queue,
    }
}

impl Reader {
    async fn of(call: &Call) -> Result<Self, Fault> {
        Ok(Self { who: call.viewer().await?, left_out: call.query.choices("deSelects", &OPTIONAL)? })
    }

    fn wants(&self, field: &str) -> bool {
        !self.left_out.contains(&field)
    }

    fn write(&self, doc: &mut Doc, service: &Service, app: &AppRecord) {
        let (view, now, details) = (service.cluster.view(), service.cluster.wall(), &app.details);
        let may_view = self.who.may_view(app, &view);
        let tracking_url = links::tracking_url(&service.addresses, app);
        fields!(doc;
            "id" => app.id,
            "user" => app.user(),
            "name" => details.name,
            "queue" => queue_name(&view, app),
            "state" => app.state.name(),
            "finalStatus" => app.final_status.name(),
            "progress" => app.progress * 100.0,
            "trackingUI" => match tracking_url {
                None => "UNASSIGNED",
                Some(_) if app.state.is_final() => "History",
                Some(_) => "ApplicationMaster",
            },
            "trackingUrl" => tracking_url,
            // They may end with a container's last output.
            "diagnostics" => &*if may_view { service.diagnostics(app, &view) } else { "".into() },
            "clusterId" => service.cluster.timestamp(),
            "rmClusterId" => service.loaded().server.cluster_id,
            "applicationType" => details.kind,
            "applicationTags" => details.tags.join(","),
            "priority" => app.priority,
        );
        let live = view.app(app.id).map(|(_, live)| live).filter(|_| may_view && !app.state.is_final());
        let times = [Some(details.submitted), app.launched, app.finished, Some(app.elapsed(now))];
        for (name, time) in
            ["startedTime", "launchTime", "finishedTime", "elapsedTime"].into_iter().zip(times)
        {
            doc.put(name, &time.filter(|_| may_view).unwrap_or(0));
        }
        write_master(doc, app, may_view);
        write_holdings(doc, &view, live, app.state.is_final());
        write_costs(doc, &view, app, app.resource_seconds(service.cluster.now()));
        fields!(doc;
            "logAggregationStatus" => may_view.then(|| log_aggregation_status(service, app)),
            "unmanagedApplication" => details.unmanaged,
            "appNodeLabelExpression" => self.wants("appNodeLabelExpression").then(|| details.label.as_deref().unwrap_or("")),
            "amNodeLabelExpression" => (self.wants("amNodeLabelExpression") && !details.unmanaged)
                .then(|| details.am_label.as_deref().unwrap_or("")),
        );
        if let Some(live) = live {
            if self.wants("resourceRequests") {
                write_requests(doc, live);
            }
            if self.wants("resourceInfo") && view.config.as_capacity().is_some() {
                doc.object("resourceInfo", |doc| write_partitions(doc, &view, live));
            }
        }
        if self.wants("timeouts") {
            doc.object("timeouts", |doc| write_timeouts(doc, app, now));
        }
    }
}

fn write_master(doc: &mut Doc, app: &AppRecord, may_view: bool) {
    let attempt = app.attempt();
    let container = attempt.am_container.as_deref().filter(|_| may_view);
    let host = attempt.host.as_ref().filter(|_| may_view && attempt.rpc_port != -1);
    fields!(doc;
        "amContainerLogs" => container.map(|container| container_log_url(container, app.user())),
        "amHostHttpAddress" => container.map(links::node_web_address),
        "amRPCAddress" => host.map(|host| format!("{host}:{}", attempt.rpc_port)),
        "masterNodeId" => container.map(|container| container.node.id.to_string()).unwrap_or_default(),
    );
}

/// Hadoop writes −1 for what an ended application holds.
fn write_holdings(doc: &mut Doc, view: &SchedulerView, live: Option<&AppView>, has_ended: bool) {
    let usage = live.map(|app| app.usage.sum()).unwrap_or_default();
    let shown = |figure: i64| if has_ended { -1 } else { figure };
    let (of_queue, of_cluster) = live.map_or((0.0, 0.0), |app| usage_percentages(view, app.id));
    fields!(doc;
        "allocatedMB" => shown(usage.allocated.amount.mb()),
        "allocatedVCores" => shown(usage.allocated.amount.vcores()),
        "reservedMB" => shown(usage.reserved.amount.mb()),
        "reservedVCores" => shown(usage.reserved.amount.vcores()),
        "runningContainers" => shown(usage.allocated.containers),
        "queueUsagePercentage" => of_queue,
        "clusterUsagePercentage" => of_cluster,
    );
}

fn write_costs(doc: &mut Doc, view: &SchedulerView, app: &AppRecord, seconds: Resources) {
    let lost = &app.preempted;
    fields!(doc;
        "memorySeconds" => seconds.mb(),
        "vcoreSeconds" => seconds.vcores(),
        "preemptedResourceMB" => lost.amount.mb(),
        "preemptedResourceVCores" => lost.amount.vcores(),
        "numNonAMContainerPreempted" => lost.other_containers,
        "numAMContainerPreempted" => lost.am_containers,
        "preemptedMemorySeconds" => lost.resource_seconds.mb(),
        "preemptedVcoreSeconds" => lost.resource_seconds.vcores(),
    );
    let lost_seconds = Some(lost.resource_seconds).filter(|amount| !amount.is_none());
    for (name, amount) in
        [("resourceSecondsMap", Some(seconds)), ("preemptedResourceSecondsMap", lost_seconds)]
    {
        // Hadoop repeats the key `entry`, in JSON too.
        doc.object(name, |doc| {
            for (kind, value) in view.config.types.kinds.iter().zip(amount.into_iter().flat_map(|all| all.0))
            {
                doc.object("entry", |doc| fields!(doc; "key" => kind.name, "value" => value.to_string()));
            }
        });
    }
}

fn write_requests(doc: &mut Doc, app: &AppView) {
    let asks = app.waits.iter().filter_map(|wait| Some((wait.key?, wait)));
    doc.list("resourceRequests", asks, |doc, (key, wait)| {
        fields!(doc;
            "priority" => key.priority,
            "allocationRequestId" => key.request_id,
            "resourceName" => ANY,
            "capability" => wait.request,
            "numContainers" => wait.containers,
            "relaxLocality" => wait.blocked.reason != Reason::StrictLocality,
            "nodeLabelExpression" => wait.label,
        );
        doc.object(
            "executionTypeRequest",
            |doc| fields!(doc; "executionType" => "GUARANTEED", "enforceExecutionType" => false),
        );
    });
}

fn write_partitions(doc: &mut Doc, view: &SchedulerView, app: &AppView) {
    let partitions = (0..).map(Partition).zip(&view.partitions);
    let held = partitions.filter(|&(at, _)| at == Partition::DEFAULT || app.usage[at] != Default::default());
    doc.list("resourceUsagesByPartition", held, |doc, (at, partition)| {
        let am = if at == app.am_partition { app.am_size } else { Resources::NONE };
        write_usage(doc, &partition.label, &app.usage[at], Some([am, Resources::NONE, Resources::NONE]));
    });
}
