//! Beyond a limit comes a quick refusal, and the server goes on.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::console::rig::{Rig, assert_has, eventually};

/// The head of the reply. The connection stays open.
fn ask(rig: &Rig, request: &str) -> (TcpStream, String) {
    let (mut socket, mut reply) = (TcpStream::connect(rig.address()).unwrap(), [0; 1024]);
    socket.write_all(format!("{request}\r\nHost: localhost\r\n\r\n").as_bytes()).unwrap();
    let length = socket.read(&mut reply).unwrap();
    (socket, String::from_utf8_lossy(&reply[..length]).into_owned())
}

#[test]
fn a_connection_over_the_limit_is_told_so_and_its_place_comes_free_again() {
    let rig = Rig::with(&[("heddle.http.max-connections", "2"), ("ipc.server.max.connections", "1")], &[]);
    let probe = || ask(&rig, "GET /healthz HTTP/1.1");
    let held = [probe(), probe()];
    assert!(held.iter().all(|(_, reply)| reply.starts_with("HTTP/1.1 200")));
    assert_has(&probe().1, &["429", "heddle.http.max-connections"]);
    drop(held);
    eventually("a place", || probe().1.starts_with("HTTP/1.1 200").then_some(()));

    let [_first, mut second] =
        [(); 2].map(|()| TcpStream::connect(rig.api.server.address("tracker")).unwrap());
    assert_eq!(second.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_body_that_is_declared_too_large_is_refused_before_it_is_sent() {
    let (_, reply) =
        ask(&Rig::start(), "POST /heddle/v1/submissions HTTP/1.1\r\nContent-Length: 999999999999");
    assert_has(&reply, &["413", "at most 4194304 bytes"]);
}
