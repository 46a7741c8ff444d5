//! A node's heartbeat. Its list of running containers is encoded only when it changes, since that would be half
//! of the tester's work on a large cluster.

use heddle_wire::protocols::tracker::NodeHeartbeat;
use heddle_wire::schema::{HasSchema, MessageSchema};
use heddle_wire::{Message, Method, messages as pb};

use super::{NO_EXIT_STATUS, put_id};
use crate::protocol::{ContainerId, Exit};

const CONTAINER_STATUS: u32 = 3;

/// `NodeHeartbeatRequest`, with the node's status already encoded.
#[derive(Message)]
pub struct Request {
    #[prost(bytes, required, tag = 1)]
    node_status: Vec<u8>,
    #[prost(message, optional, tag = 2)]
    pub container_token_key: Option<pb::MasterKey>,
    #[prost(message, optional, tag = 3)]
    pub node_token_key: Option<pb::MasterKey>,
}

impl HasSchema for Request {
    const SCHEMA: MessageSchema = pb::NodeHeartbeatRequest::SCHEMA;
}

#[derive(Default)]
pub struct Heartbeat {
    /// Without its containers.
    pub status: pb::NodeStatus,
    pub request: Request,
    /// The running containers, and how many bytes they take at the start of the encoded status.
    listed: (Vec<ContainerId>, usize),
}

impl Method for Heartbeat {
    const PROTOCOL: &'static str = NodeHeartbeat::PROTOCOL;
    const NAME: &'static str = NodeHeartbeat::NAME;
    type Request = Request;
    type Response = pb::NodeHeartbeatResponse;
}

impl Heartbeat {
    pub fn new(status: pb::NodeStatus) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn listing(&mut self, running: &[ContainerId], finished: &[Exit]) -> &Request {
        let (encoded, (listed, length)) = (&mut self.request.node_status, &mut self.listed);
        if listed != running {
            encoded.clear();
            running.iter().for_each(|&id| put(id, pb::ContainerState::Running, NO_EXIT_STATUS, encoded));
            running.clone_into(listed);
            *length = encoded.len();
        }
        encoded.truncate(*length);
        finished
            .iter()
            .for_each(|exit| put(exit.container, pb::ContainerState::Complete, exit.status, encoded));
        self.status.encode(encoded).expect("a vector grows as needed");
        &self.request
    }
}

fn put(id: ContainerId, state: pb::ContainerState, exit_status: i32, out: &mut Vec<u8>) {
    let (container_id, diagnostics) = (put_id(id), Some(String::new()));
    let status = pb::ContainerStatus { container_id, state: state.into(), diagnostics, exit_status };
    prost::encoding::message::encode(CONTAINER_STATUS, &status, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_heartbeat_lists_what_runs_and_what_has_just_finished() {
        let id = |number| ContainerId { cluster_timestamp: 1, app: 1, attempt: 1, number };
        let mut heartbeat = Heartbeat::default();
        let turns: [(&[u64], &[u64]); 4] = [(&[1, 2], &[]), (&[2], &[1]), (&[2], &[]), (&[], &[2])];
        for ((running, finished), response_id) in turns.into_iter().zip(0..) {
            heartbeat.status.response_id = response_id;
            let ids: Vec<_> = running.iter().copied().map(id).collect();
            let exits: Vec<_> = finished.iter().map(|&it| Exit { container: id(it), status: 0 }).collect();
            let sent = heartbeat.listing(&ids, &exits).encode_to_vec();

            let status = pb::NodeHeartbeatRequest::decode(sent.as_slice()).unwrap().node_status;
            let listed = |state| {
                let statuses = status.containers_statuses.iter().filter(|it| it.state() == state);
                statuses.map(|it| it.container_id.id as u64).collect::<Vec<_>>()
            };
            assert_eq!(status.response_id, response_id);
            assert_eq!(listed(pb::ContainerState::Running), running);
            assert_eq!(listed(pb::ContainerState::Complete), finished);
        }
    }
}
