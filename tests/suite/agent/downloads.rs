//! Downloads from NameNodes that take a connection and say nothing.

use std::fs;
use std::net::SocketAddr;

use heddle_wire::messages::*;
use heddle_wire::protocols::containers::StopContainers;
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::resources::{resource, with};
use super::scene::*;
use crate::rpc::rig::properties;

const NO_DEADLINE: (&str, &str) = ("ipc.client.rpc-timeout.ms", "3600000");

async fn namenode() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Answers the first call of one client with an exception that says `words`.
async fn refuse_once(namenode: &TcpListener, words: &str) {
    let (mut client, _) = namenode.accept().await.unwrap();
    client.read_exact(&mut [0; 7]).await.unwrap();
    for _context_and_call in 0..2 {
        let length = client.read_u32().await.unwrap();
        client.read_exact(&mut vec![0; length as usize]).await.unwrap();
    }
    let text = |field: u8, text: &str| [&[field << 3 | 2, text.len() as u8], text.as_bytes()].concat();
    let header = [vec![0x08, 0, 0x10, 1], text(4, "java.io.IOException"), text(5, words)].concat();
    client.write_u32(header.len() as u32 + 1).await.unwrap();
    client.write_all(&[vec![header.len() as u8], header].concat()).await.unwrap();
}

fn from_hdfs(host: &str, port: Option<u16>, text: &str) -> ContainerLaunchContext {
    let (kind, shown) = (LocalResourceType::File, LocalResourceVisibility::Private);
    let mut file = resource("f", "/".as_ref(), kind, shown);
    let (host, port) = (Some(host.into()), port.map(i32::from));
    let url = Url { scheme: Some("hdfs".into()), host, port, file: Some("/f".into()), ..Default::default() };
    file.value.resource = Some(url);
    with(&[file], text)
}

#[test]
fn a_silent_namenode_fails_the_download_at_its_deadline() {
    story(&[("ipc.client.rpc-timeout.ms", "300")], async |scene| {
        let (_silent, address) = namenode().await;
        let (status, why) = scene.job().await.run(from_hdfs("127.0.0.1", Some(address.port()), "true")).await;
        assert!(status == -1000 && why.contains("no active NameNode answered in 300ms"), "{why}");
    });
}

#[test]
fn a_silent_namenode_is_passed_over_for_the_next() {
    story(&[NO_DEADLINE], async |scene| {
        let ((_silent, first), (active, second)) = (namenode().await, namenode().await);
        let site = [
            ("dfs.ha.namenodes.ns", "a,b".to_owned()),
            ("dfs.namenode.rpc-address.ns.a", first.to_string()),
            ("dfs.namenode.rpc-address.ns.b", second.to_string()),
        ];
        fs::create_dir(scene.path("conf")).unwrap();
        scene.write("conf/hdfs-site.xml", properties(site.map(|(key, value)| (key.into(), value))));
        scene.stop_agent(Signal::KILL);
        scene.start_agent();

        let mut job = scene.job().await;
        let id = job.start(from_hdfs("ns", None, "true")).await;
        refuse_once(&active, "the second has answered").await;
        assert!(job.end_of(id).await.1.contains("the second has answered"));
    });
}

#[test]
fn a_stalled_download_holds_up_no_other_source_and_ends_with_its_container() {
    story(&[NO_DEADLINE, ("yarn.nodemanager.localizer.fetch.thread-count", "1")], async |scene| {
        let (mut job, (namenode, address)) = (scene.job().await, namenode().await);
        let remote = || from_hdfs("127.0.0.1", Some(address.port()), "true");
        let stalled = job.start(remote()).await;
        let (mut connection, _) = namenode.accept().await.unwrap();
        let (kind, shown) = (LocalResourceType::File, LocalResourceVisibility::Private);
        let local = resource("f", &scene.write("file", "local"), kind, shown);
        assert_eq!(job.output(with(&[local], "cat f")).await, "local");

        let stop = StopContainersRequest { container_id: vec![stalled] };
        job.node().await.call::<StopContainers>(&stop).await.unwrap();

        assert_eq!(job.end_of(stalled).await.0, -105);
        connection.read_to_end(&mut Vec::new()).await.unwrap();
        let partial = || fs::read_dir(scene.path("data/nm-local-dir/filecache")).unwrap().count();
        eventually(async || (partial() == 0).then_some(())).await;
        let next = job.start(remote()).await;
        refuse_once(&namenode, "it had its turn").await;
        assert!(job.end_of(next).await.1.contains("it had its turn"));
    });
}

#[test]
fn a_launch_that_a_restart_interrupts_is_taken_up_by_the_next_agent() {
    for signal in [Signal::TERM, Signal::KILL] {
        story(&[NO_DEADLINE], async |scene| {
            let (mut job, (namenode, address)) = (scene.job().await, namenode().await);
            let id = job.start(from_hdfs("127.0.0.1", Some(address.port()), "true")).await;
            let _first_try = namenode.accept().await.unwrap();

            scene.stop_agent(signal);
            scene.start_agent();

            refuse_once(&namenode, "it was asked again").await;
            assert!(job.end_of(id).await.1.contains("it was asked again"));
        });
    }
}
