//! Calls and replies on their way. Any of them may be delivered next, lost, or delivered twice.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use heddle_actors::cluster::*;
use heddle_policy::{AppId, AttemptId, Millis, NodeId};
use heddle_testing::scene::ann;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Party {
    Node(usize),
    Master(usize),
    Client(usize),
}

#[derive(Clone, Debug)]
pub enum Request {
    Register(Box<NodeRegistration>),
    Heartbeat(NodeId, Heartbeat),
    Submit(Box<Submission>),
    Kill(AppId),
    RegisterAm(AttemptId),
    Allocate(AttemptId, AllocateRequest),
    Finish(AttemptId),
}

#[derive(Clone, Debug)]
pub enum Reply {
    /// With the epoch whose grants the node now takes.
    Registered(u32),
    Orders(HeartbeatReply),
    AmRegistered(AmRegistered),
    /// With the time at which its containers' tokens expire.
    Allocated(Arc<AllocateReply>, Millis),
    Done,
    Refused(ErrorKind),
}

#[derive(Clone, Debug)]
pub enum Body {
    Request(Request),
    Reply(Reply),
}

/// A party makes one call at a time, and repeats it until it has a reply with its serial.
#[derive(Clone, Debug)]
pub struct Message {
    pub party: Party,
    pub serial: u64,
    pub body: Body,
}

/// The messages of one run of the server. They die with it, as its connections do.
pub type Wires = Rc<RefCell<Vec<Message>>>;

pub async fn serve(cluster: Cluster, request: Request) -> Reply {
    let reply = match request {
        Request::Register(node) => {
            cluster.register_node(*node).await.map(|_| Reply::Registered(cluster.epoch()))
        }
        Request::Heartbeat(node, beat) => cluster.heartbeat(&node, beat).await.map(Reply::Orders),
        Request::Submit(app) => cluster.submit(*app).await.map(|_| Reply::Done),
        Request::Kill(app) => cluster.kill(app, &ann(), None).await.map(|_| Reply::Done),
        Request::RegisterAm(attempt) => {
            let am = AmRegistration { repeatable: true, ..AmRegistration::default() };
            cluster.register_am(attempt, am).await.map(Reply::AmRegistered)
        }
        Request::Allocate(attempt, call) => cluster
            .allocate(attempt, call)
            .await
            .map(|reply| Reply::Allocated(reply, cluster.launch_deadline())),
        Request::Finish(attempt) => {
            let end =
                AmFinish { status: FinalStatus::Succeeded, diagnostics: String::new(), tracking_url: None };
            cluster.finish_am(attempt, end).await.map(|()| Reply::Done)
        }
    };
    reply.unwrap_or_else(|error| Reply::Refused(error.kind))
}
