//! `/scheduler` in its FIFO and Fair shapes, and the smaller routes about the scheduler.

use heddle_api::model::java_int;
use heddle_conf::Properties;
use heddle_policy::Partition;
use heddle_policy::config::{FairPolicy, SchedulerKind};
use heddle_policy::spec::{QueueSpec, Right};
use heddle_policy::view::{QueueView, SchedulerView};

use super::capacity;
use super::doc::{Doc, Root, fields};
use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::figures;
use crate::query::choose;

/// A walk of the tree, by positions in [`SchedulerView::queues`].
enum Step {
    /// With the queue's place among its siblings.
    Enter(usize, usize),
    Leave(usize),
}

fn walk(view: &SchedulerView, at: usize, place: usize, steps: &mut Vec<Step>) {
    steps.push(Step::Enter(at, place));
    let mut children = view.queues[at].children.clone();
    match view.config.kind {
        SchedulerKind::Fifo(_) => children.clear(),
        // Hadoop lists a Capacity parent's leaves first.
        SchedulerKind::Capacity(_) => children.sort_by_key(|&child| !view.queues[child].is_leaf),
        SchedulerKind::Fair(_) => {}
    }
    children.into_iter().enumerate().for_each(|(place, child)| walk(view, child, place, steps));
    steps.push(Step::Leave(at));
}

/// The object around a queue's children, if it has one.
fn wrapper(queue: &QueueView) -> Option<&'static str> {
    match queue.spec {
        QueueSpec::Capacity(_) if !queue.is_leaf => Some("queues"),
        QueueSpec::Fair(_) if !queue.children.is_empty() => Some("childQueues"),
        _ => None,
    }
}

/// With 1,000 queues and their users this runs to tens of megabytes.
pub async fn tree(call: &Call) -> Reply {
    let (view, loaded, mut steps) = (call.cluster().view(), call.service.loaded(), Vec::new());
    walk(&view, 0, 0, &mut steps);
    call.answer_in_pieces(Root::Wrapped("scheduler"), steps.into_iter(), move |doc, _, step| match step {
        Step::Enter(at, place) => enter(doc, &view, &loaded.properties, &view.queues[at], place),
        Step::Leave(at) => leave(doc, &view.queues[at]),
    })
}

fn enter(doc: &mut Doc, view: &SchedulerView, properties: &Properties, queue: &QueueView, place: usize) {
    match queue.parent {
        None => doc.enter("schedulerInfo"),
        Some(_) => doc.enter_item("queue", place),
    }
    match queue.spec {
        QueueSpec::Fifo(_) => write_fifo(doc, view),
        QueueSpec::Capacity(_) => capacity::write(doc, view, properties, queue),
        QueueSpec::Fair(_) => {
            if queue.parent.is_none() {
                doc.subtype("fairScheduler");
                doc.enter("rootQueue");
            }
            write_fair(doc, view, queue);
        }
    }
    if let Some(name) = wrapper(queue) {
        doc.enter(name);
    }
}

fn leave(doc: &mut Doc, queue: &QueueView) {
    if let Some(name) = wrapper(queue) {
        doc.end_list(queue.children.len());
        doc.leave(name);
    }
    if queue.parent.is_some() {
        return doc.leave("queue");
    }
    if queue.spec.fair().is_some() {
        doc.leave("rootQueue");
    }
    doc.leave("schedulerInfo");
}

fn write_fifo(doc: &mut Doc, view: &SchedulerView) {
    let held = view.root().usage.sum().allocated;
    doc.subtype("fifoScheduler");
    fields!(doc;
        "capacity" => 1.0_f32,
        "usedCapacity" => held.amount.mb() as f32 / view.total.mb() as f32,
        "qstate" => view.root().state.name(),
        "minQueueMemoryCapacity" => view.config.min_allocation.mb(),
        "maxQueueMemoryCapacity" => view.max_allocation.mb(),
        "numNodes" => view.nodes,
        "usedNodeCapacity" => held.amount.mb(),
        "availNodeCapacity" => figures::available(view).mb(),
        "totalNodeCapacity" => view.total.mb(),
        "numContainers" => held.containers,
    );
}

fn write_fair(doc: &mut Doc, view: &SchedulerView, queue: &QueueView) {
    let Some(spec) = queue.spec.fair() else { return };
    let (usage, am) =
        (queue.usage.sum(), queue.partitions.get(Partition::DEFAULT.index()).copied().unwrap_or_default());
    if queue.is_leaf {
        doc.subtype("fairSchedulerLeafQueueInfo");
    }
    fields!(doc;
        "maxApps" => java_int(spec.max_running_apps),
        "minResources" => spec.min_resources,
        "maxResources" => spec.max_share(view.total).min_each(view.total),
        "usedResources" => usage.allocated.amount,
        "amUsedResources" => am.am_used,
        "amMaxResources" => am.am_limit.min_each(view.total),
        "demandResources" => queue.fair.demand,
        "steadyFairResources" => queue.fair.steady_share,
        "fairResources" => queue.fair.fair_share,
        "clusterResources" => view.total,
        "reservedResources" => usage.reserved.amount,
        "maxContainerAllocation" => queue.max_allocation,
        "pendingContainers" => usage.pending.containers,
        "allocatedContainers" => usage.allocated.containers,
        "reservedContainers" => usage.reserved.containers,
        "queueName" => queue.path,
        "schedulingPolicy" => match spec.policy {
            FairPolicy::Fair => "fair",
            FairPolicy::Drf => "DRF",
            FairPolicy::Fifo => "FIFO",
        },
        "preemptable" => spec.preemptable,
    );
    if queue.is_leaf {
        let active = queue.apps.iter().filter(|app| app.usage.sum().allocated.containers > 0).count();
        fields!(doc; "numPendingApps" => queue.apps.len() - active, "numActiveApps" => active);
    }
}

pub async fn overview(call: &Call) -> Reply {
    let (view, backlogs) = (call.cluster().view(), call.cluster().backlogs());
    let kinds = view.config.types.kinds.iter().map(|kind| match &*kind.unit {
        "" => kind.name.to_string(),
        unit => format!("{} (unit={unit})", kind.name),
    });
    call.answer(Root::Quoted("scheduler"), |doc| {
        fields!(doc;
            "schedulerType" => match view.config.kind {
                SchedulerKind::Fifo(_) => "Fifo Scheduler",
                SchedulerKind::Capacity(_) => "Capacity Scheduler",
                SchedulerKind::Fair(_) => "Fair Scheduler",
            },
            "schedulingResourceType" => kinds.collect::<Vec<_>>().join(","),
            "minimumAllocation" => view.config.min_allocation,
            "maximumAllocation" => view.max_allocation,
            "applicationPriority" => view.config.max_app_priority,
            "schedulerBusy" => -1,
            "rmDispatcherEventQueueSize" => backlogs.nodes.count() + backlogs.apps.count(),
            "schedulerDispatcherEventQueueSize" => backlogs.allocator.count(),
        );
    })
}

/// Tells an administrator of a queue what its ACLs grant to someone else.
pub async fn access(call: &Call) -> Reply {
    const SUBMIT: &str = "SUBMIT_APPLICATIONS";
    let (user, name) = (call.user().await?, call.segment("queue"));
    let other = call.query.one("user").ok_or_else(|| Fault::bad_request("The parameter user is missing"))?;
    let kind = choose(
        "queue-acl-type",
        call.query.one("queue-acl-type").unwrap_or(SUBMIT),
        &[SUBMIT, "ADMINISTER_QUEUE"],
    )?;
    let right = if kind == SUBMIT { Right::Submit } else { Right::Administer };
    let allowed = call.service.queue_grants(&user, &name, other, right).await?;
    let refusal = format!("User={other} doesn't have access to queue={name} with acl-type={kind}");
    call.answer(Root::Quoted("rmQueueAclInfo"), |doc| {
        fields!(doc; "allowed" => allowed, "user" => other, "diagnostics" => if allowed { "" } else { &refusal });
    })
}
