//! Bytes that are not a call cost their own connection, and nothing else.

use heddle_wire::client::{Client, Login, Session};
use heddle_wire::messages::*;
use heddle_wire::protocols::client::{GetClusterMetrics, GetClusterNodes};
use heddle_wire::protocols::tracker::RegisterNodeManager;
use heddle_wire::protocols::{admin, client, master, tracker};
use heddle_wire::{Method, exceptions};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::node::registration;
use super::rig::*;
use crate::support::heddle;

/// A call with any name and any request.
macro_rules! method {
    ($type:ident, $protocol:expr, $name:literal, $request:ty) => {
        struct $type;

        impl Method for $type {
            const PROTOCOL: &'static str = $protocol;
            const NAME: &'static str = $name;
            type Request = $request;
            type Response = Empty;
        }
    };
}

method!(MakeCoffee, client::PROTOCOL, "makeCoffee", Empty);
method!(GetResourceProfiles, client::PROTOCOL, "getResourceProfiles", Empty);
method!(MistypedReport, client::PROTOCOL, "getApplicationReport", Priority);

#[test]
fn an_unknown_method_or_protocol_gets_hadoops_error_and_the_connection_lives_on() {
    story(&[], async |rig| {
        let (address, ann) = (rig.address(client::PROTOCOL), Login::User("ann".into()));
        let mut caller = Client::connect(address, client::PROTOCOL, ann.clone()).await.unwrap();
        assert_throws(
            caller.call::<MakeCoffee>(&Empty {}).await,
            exceptions::NO_SUCH_METHOD,
            "Unknown method makeCoffee",
        );
        assert_throws(
            caller.call::<GetResourceProfiles>(&Empty {}).await,
            exceptions::FEATURE_NOT_ENABLED,
            "profiles",
        );
        assert_throws(
            caller.call::<MistypedReport>(&Priority { priority: 1 }).await,
            exceptions::YARN,
            "damaged",
        );
        let flood = GetClusterNodesRequest { node_states: vec![2; 1_000_001] };
        assert_throws(caller.call::<GetClusterNodes>(&flood).await, exceptions::YARN, "list entries");
        assert!(caller.call::<GetClusterMetrics>(&Empty {}).await.is_ok());

        let mut astray = Client::connect(address, admin::PROTOCOL, ann).await.unwrap();
        assert_throws(
            astray.call::<admin::RefreshQueues>(&Empty {}).await,
            exceptions::NO_SUCH_PROTOCOL,
            "Unknown protocol",
        );
    });
}

#[test]
fn a_truncated_oversized_or_foreign_stream_ends_only_its_own_connection() {
    story(&[("ipc.maximum.data.length", "65536")], async |rig| {
        let (mut node, mut am) = (rig.node().await, rig.master("default").await);
        for protocol in [client::PROTOCOL, master::PROTOCOL, tracker::PROTOCOL, admin::PROTOCOL] {
            let mut login = Vec::new();
            Session::start(protocol, Login::User("ann".into()), &mut login);
            let after_login = |bytes: &[u8]| [&login, bytes].concat();
            for (bytes, is_cut_off) in [
                (after_login(&65537_u32.to_be_bytes()), false),
                (after_login(&[0xFF; 4]), false),
                (after_login(&[0, 0, 0, 3, 0xFF, 0xFF, 0xFF]), false),
                (after_login(&[0, 0, 1, 0, 7]), true),
                (b"hrpc\x07\0\0".into(), false),
                (b"GET / HTTP/1.1\r\n\r\n".into(), false),
            ] {
                let mut socket = TcpStream::connect(rig.address(protocol)).await.unwrap();
                socket.write_all(&bytes).await.unwrap();
                if is_cut_off {
                    let _ = socket.shutdown().await;
                }
                // This returns, one way or the other, only once the server has hung up.
                let _ = socket.read_to_end(&mut Vec::new()).await;
            }
        }
        assert_eq!(am.obtain(1024, &mut node).await.allocated_containers.len(), 1);
    });
}

#[test]
fn a_frame_that_never_ends_holds_up_nobody() {
    story(&[], async |rig| {
        let mut half = Vec::new();
        Session::start(tracker::PROTOCOL, Login::User("ann".into()), &mut half);
        half.extend([0, 0, 1, 0, 7]);
        let mut slow = Vec::new();
        for _ in 0..100 {
            let mut socket = TcpStream::connect(rig.address(tracker::PROTOCOL)).await.unwrap();
            socket.write_all(&half).await.unwrap();
            slow.push(socket);
        }
        assert_eq!(rig.node().await.heartbeat().await.node_action(), NodeAction::Normal);
    });
}

#[test]
fn a_node_with_an_impossible_port_or_size_does_not_join() {
    story(&[], async |rig| {
        let id = |port| NodeId { host: "127.0.0.1".into(), port };
        let reply = rig
            .call_as::<RegisterNodeManager>("yarn", registration(&id(70_000), Resource::new(8192, 8)))
            .await;
        assert_throws(reply, exceptions::YARN, "70000 is not a port");
        let reply = rig.call::<RegisterNodeManager>(registration(&id(1), Resource::new(-8192, 8))).await;
        assert_eq!(reply.node_action(), NodeAction::Shutdown);
        assert_eq!(rig.call::<GetClusterMetrics>(Empty {}).await.cluster_metrics.num_node_managers, 0);
    });
}

#[test]
fn protection_that_heddle_does_not_provide_stops_start_up() {
    for (key, value) in [
        ("hadoop.security.authentication", "ldap"),
        ("hadoop.security.instrumentation.requires.admin", "true"),
        ("hadoop.rpc.protection", "secrecy"),
    ] {
        let refused = heddle().args(["serve", "-D", &format!("{key}={value}")]).output().unwrap();
        let message = String::from_utf8_lossy(&refused.stderr);
        assert!(!refused.status.success() && message.contains(key), "{message}");
    }
}
