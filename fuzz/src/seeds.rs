//! Valid inputs, from which each target starts.

use std::fs;

use heddle_wire::client::{Login, Session};
use heddle_wire::messages::*;
use heddle_wire::protocols::{client, containers, master, tracker};
use heddle_wire::sasl::{Protection, digest};
use heddle_wire::tokens::Identifier;
use heddle_wire::{Message, Method, frame};

use crate::{NONCE, PROTOCOL, keys, serve, token};

/// Both directions of a connection that logs in and makes one call.
fn conversation<M: Method, const TOKEN: bool>(request: &M::Request) -> [Vec<u8>; 2] {
    let login = if TOKEN { Login::Token(token(), Default::default()) } else { Login::User("ann".into()) };
    let (mut sent, mut read_to) = (Vec::new(), 0);
    let mut session = Session::start(PROTOCOL, login, &mut sent);
    while !session.is_open() {
        let replies = serve::<TOKEN>(&sent, 1);
        let frame = frame::take(&mut &replies[read_to..], 4096).expect("a small frame").expect("a reply");
        session.receive(frame, &mut sent).expect("the token is accepted");
        read_to = replies.len();
    }
    session.put_call::<M>(request, &mut sent);
    [serve::<TOKEN>(&sent, 1), sent]
}

fn one<T: Default>() -> Vec<T> {
    vec![T::default()]
}

pub fn frames() -> Vec<Vec<u8>> {
    let node_status = NodeStatus { containers_statuses: one(), ..Default::default() };
    let allocate = AllocateRequest { ask: one(), release: one(), ..Default::default() };
    let start = StartContainersRequest { start_container_request: one() };
    let register = RegisterNodeManagerRequest { container_statuses: one(), ..Default::default() };
    [
        conversation::<client::SubmitApplication, false>(&Default::default()),
        conversation::<client::GetApplications, false>(&Default::default()),
        conversation::<client::GetClusterMetrics, false>(&Empty {}),
        conversation::<tracker::RegisterNodeManager, false>(&register),
        conversation::<tracker::NodeHeartbeat, false>(&NodeHeartbeatRequest {
            node_status,
            ..Default::default()
        }),
        conversation::<master::Allocate, true>(&allocate),
        conversation::<containers::StartContainers, true>(&start),
    ]
    .concat()
}

pub fn digests() -> Vec<Vec<u8>> {
    let exchange = |level: Protection| {
        let challenge = digest::challenge(NONCE, level.into());
        [digest::answer(&challenge, (&token(), level.into()), "c").expect("our own challenge").0, challenge]
    };
    Protection::ALL.map(exchange).concat()
}

pub fn tokens() -> Vec<Vec<u8>> {
    let secret = CredentialsKv { alias: "shuffle".into(), token: None, secret: Some(vec![1; 200]) };
    let mut credentials = Credentials { tokens: vec![], secrets: vec![secret] };
    credentials.add_token(token());
    vec![
        credentials.write(),
        [b"HDTS\x01".to_vec(), credentials.encode_length_delimited_to_vec()].concat(),
        token().identifier,
        NmTokenIdentifier::default().issue(keys().newest(), String::new()).identifier,
        ContainerTokenIdentifier::default().issue(keys().newest(), String::new()).identifier,
    ]
}

pub fn delegation() -> Vec<Vec<u8>> {
    let writable =
        b"\0\x03ann\x04yarn\0\x8a\x01\x02\x03\x04\x05\x06\x8a\x02\x02\x03\x04\x05\x06\x07\x08".to_vec();
    let protobuf =
        YarnDelegationTokenIdentifier { owner: "ann".into(), ..Default::default() }.encode_to_vec();
    let settings = b"\x01\x01k\x01v\0\0\0\x01\0\0\0\x02ab".to_vec();
    vec![writable, protobuf, settings, token().to_text().into()]
}

pub fn key_files() -> Vec<Vec<u8>> {
    let entry = b"\0\x02\0\x01R\0\x02rm\0\x04host\0\0\0\x01";
    let keytab = [&[5, 2, 0, 0, 0, entry.len() as u8], &entry[..]].concat();
    let head = b"\xfe\xed\xfe\xed\0\0\0\x02\0\0\0\x02";
    let certificate = b"\0\x05X.509\0\0\0\x01c";
    let key = [&b"\0\0\0\x01\0\x01a\0\0\0\0\0\0\0\0\0\0\0\x3c"[..], &[0x30; 60], &[0, 0, 0, 1], certificate]
        .concat();
    let trusted = [&b"\0\0\0\x02\0\x01b\0\0\0\0\0\0\0\0"[..], certificate].concat();
    vec![keytab, [&head[..], &key, &trusted, &[0; 20]].concat()]
}

/// Puts seeds in a target's corpus, before the fuzzer reads it.
pub fn sow(target: &str, seeds: &[Vec<u8>]) {
    let folder = format!("{}/corpus/{target}", env!("CARGO_MANIFEST_DIR"));
    fs::create_dir_all(&folder).expect("the corpus folder can be made");
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(format!("{folder}/seed-{number}"), seed).expect("the corpus can be written");
    }
}
