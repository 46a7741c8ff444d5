//! What the allocator hears, and what it tells nodes, apps and the preemption actor.

use std::sync::Arc;

use heddle_policy::acl::Identity;
use heddle_policy::config::{RefreshFault, SchedulerConfig};
use heddle_policy::container::{Container, Generation, NodeInfo};
use heddle_policy::gang::Gangs;
use heddle_policy::leaf::LeafQueue;
use heddle_policy::preemption::plan::Plan;
use heddle_policy::preemption::record::Kill;
use heddle_policy::request::{
    Admission, Admitted, GangMembers, Readmission, Refusal, Resize, ResizeFault, SchedulerRequest,
};
use heddle_policy::scheduler::SchedulerState;
use heddle_policy::unhealthy::Unhealthy;
use heddle_policy::view::{FullView, SchedulerView, Shares};
use heddle_policy::{AppId, AttemptId, Calculator, ContainerId, Millis, Name, NodeId, QueueId, Resources};
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use crate::event_stream::EventStream;
use crate::mail::Mailbox;

/// Handled one at a time, in order of arrival. A command about a node, app, attempt or container
/// that is gone does nothing, though one that has an answer is still answered.
pub enum Command {
    Node(Generation, NodeCommand),
    App(AppId, AppCommand),
    /// Containers that their AM never received. Any still live is freed, and if its attempt is the
    /// current one its ask is put back.
    HandBack(Vec<Arc<Container>>),
    /// Growth that the container's node has refused. It is undone, and asked for again.
    HandBackGrowth {
        grown: Arc<Container>,
        earlier: Arc<Container>,
    },
    /// The cluster's labels, and whether each is exclusive. Labels left out are removed.
    DeclareLabels(Vec<(Name, bool)>),
    Refresh(Arc<SchedulerConfig>, oneshot::Sender<Result<(), Vec<RefreshFault>>>),
    /// Nothing is placed between a true and a false.
    Recovering(bool),
    /// `None` is healthy again, or gone.
    Health(Box<(NodeId, Option<Unhealthy>)>),
    /// Removes the queues that were made on demand and have stood empty long enough.
    SweepQueues,
    /// Lets the gangs that wait follow the passing of time.
    ReviewGangs,
    /// Answered with the first snapshot that shows every earlier command.
    Publish(oneshot::Sender<Arc<SchedulerView>>),
    /// Checks the scheduler's totals. Answered with one line for each figure that disagrees.
    Audit(oneshot::Sender<Vec<String>>),
    /// Answered with the allocator's copy of each node's free resources.
    FreeOnNodes(oneshot::Sender<FxHashMap<NodeId, Resources>>),
    Preemption(PreemptionCommand),
    EventStream(oneshot::Sender<Arc<EventStream>>),
    SchedulerCopy(oneshot::Sender<SchedulerCopy>),
    /// Takes over another allocator's state and queues. Only a new one is told this.
    Resume(Box<SchedulerCopy>),
}

pub enum NodeCommand {
    Add {
        info: Arc<NodeInfo>,
        total: Resources,
        label: Name,
        inbox: Mailbox<ToNode>,
    },
    /// Containers that outlasted a restart, each with whether its ask carried a label. Those that no
    /// application holds are answered with [`ToNode::Ended`].
    Adopt(Vec<(Arc<Container>, bool)>),
    /// Frees `finished`, then offers the node if asked to. An offer is answered with one
    /// [`ToNode::Offered`]; a node keeps at most one in flight.
    Report {
        finished: Vec<ContainerId>,
        offer: bool,
    },
    /// Frees its containers silently: the node has told their apps itself.
    Remove,
    Resize(Resources),
    Relabel(Name),
    HttpPort(u16),
    /// A draining node gets nothing new, and counts only for what it already runs.
    Drain(bool),
    /// A silent node gets nothing new, and counts as before.
    Silent(bool),
}

pub enum AppCommand {
    /// Answered with [`ToApp::Admitted`].
    Admit { admission: Box<Admission>, inbox: Mailbox<ToApp> },
    /// Admits it and resumes its attempt. Answered with [`ToApp::Readmitted`].
    Readmit { readmission: Box<Readmission>, inbox: Mailbox<ToApp> },
    /// For a managed AM this also asks for its container, away from the hosts in `avoid`.
    StartAttempt { attempt: AttemptId, avoid: Vec<Name> },
    /// Answered with [`ToApp::Allocated`].
    Allocate { attempt: AttemptId, scheduler_request: SchedulerRequest },
    /// Frees containers for a reason of the app actor's own.
    Free { containers: Vec<ContainerId>, cause: Cause },
    /// Drops the attempt's asks and reservations, and frees its containers except `keep`.
    EndAttempt { attempt: AttemptId, keep: Vec<ContainerId> },
    /// Ends any attempt, frees everything and forgets the app.
    Remove,
    /// Answered with [`ToApp::Moved`]. The caller has checked that `by` may modify the app.
    Move { queue: Name, by: Identity, dry_run: bool },
    /// When its lifetime runs out.
    Expires(Millis),
    /// Answered with [`ToApp::Reprioritised`].
    Reprioritise { priority: i32, by: Identity, dry_run: bool },
}

pub enum PreemptionCommand {
    /// Refreshes Fair's demand figures, and has no answer.
    Demand,
    /// Refreshes Fair's demand figures, and is answered with [`ToPreemption::Totals`].
    Totals,
    Shares(Shares),
    /// Answered with [`ToPreemption::FullView`].
    FullView,
    /// Answered with [`ToPreemption::Committed`].
    Commit(Plan),
}

/// Why the allocator freed a container that its node had not reported finished.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    Released,
    /// Never launched.
    Expired,
    AttemptEnded,
    Preempted {
        diagnostics: Name,
    },
    /// By an administrator, or because its AM must be stopped.
    Killed {
        diagnostics: Name,
    },
}

/// Every event of a container reaches its app through its node, so it arrives in order.
///
/// A grant comes with the calculator that it was made by, which says what resources the node must check.
pub enum ToNode {
    /// The answer to an offer. `reserved` says that the next offer matters even on a full node.
    Offered { granted: Vec<Arc<Container>>, reserved: bool, calculator: Calculator },
    /// Containers placed when their ask arrived, with no offer from the node.
    Granted { granted: Vec<Arc<Container>>, reserved: bool, calculator: Calculator },
    /// Their space is already free in the scheduler's state.
    Ended { containers: Vec<ContainerId>, cause: Cause },
    /// A new version of a live container.
    Resized(Arc<Container>, Calculator),
}

pub enum ToApp {
    Admitted(Result<Admitted, Refusal>),
    /// The full path of its queue.
    Readmitted(Result<Name, Refusal>),
    Allocated(Result<Allocated, Refusal>),
    /// The full path of the new queue.
    Moved(Result<Name, Refusal>),
    /// The priority after clamping.
    Reprioritised(Result<i32, Refusal>),
    /// The app's containers that preemption has marked. It replaces the earlier list.
    Warned {
        containers: Vec<ContainerId>,
        strict: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocated {
    pub headroom: Resources,
    pub nodes: usize,
    pub resize_faults: Vec<(Resize, ResizeFault)>,
    pub gang_members: Option<GangMembers>,
    /// Its asks and blacklisted places on record, if the call had any of either.
    pub entries: Option<usize>,
}

pub enum ToPreemption {
    Totals(Arc<SchedulerView>),
    /// In place of totals: the last ones took so long that this round is left out. Demand is refreshed all the same.
    RoundSkipped,
    FullView(FullView),
    /// The plan is applied, and these of its victims were killed.
    Committed(Vec<Kill>),
    /// Lazy victims whose space was needed.
    Killed(Vec<Kill>),
    /// Under Fair: nodes or queues changed, so shares are due before the next periodic update.
    Stale,
}

/// All that the allocator and its queues hold at one moment.
#[derive(Clone, Debug)]
pub struct SchedulerCopy {
    pub(crate) scheduler: SchedulerState,
    pub(crate) gangs: Gangs,
    pub(crate) leaves: Vec<(QueueId, LeafQueue)>,
    pub(crate) at: Millis,
}
