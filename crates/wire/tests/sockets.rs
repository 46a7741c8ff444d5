//! The server and client drivers over loopback, with small limits.

use std::cell::Cell;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use heddle_wire::client::{Client, Login, Session};
use heddle_wire::messages::*;
use heddle_wire::protocols::admin::{
    CheckForDecommissioningNodes, GetGroupsForUser, PROTOCOL, RefreshNodes, RefreshQueues,
};
use heddle_wire::server::{Answer, Authenticator, Call, Caller, Limits, Listener, Service};
use heddle_wire::{Method, RemoteError, frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::{LocalSet, spawn_local};

/// Echoes `getGroupsForUser`, holds `refreshQueues` until told, moves the connection on `refreshNodes`,
/// and gives a very long answer to `checkForDecommissioningNodes`.
#[derive(Clone)]
struct TestService {
    moved: bool,
    started: Rc<Cell<usize>>,
    release: Rc<Semaphore>,
}

impl Authenticator for TestService {
    fn accept_caller(&mut self, _: Caller, _: IpAddr) -> Result<(), RemoteError> {
        Ok(())
    }
}

impl Service for TestService {
    const PROTOCOL: &'static str = PROTOCOL;

    fn call(&mut self, call: Call<'_>) -> Answer {
        let service = self.clone();
        match call.method() {
            GetGroupsForUser::NAME => call.now::<GetGroupsForUser>(|request| {
                Ok(GetGroupsForUserResponse { groups: vec![request.user, service.moved.to_string()] })
            }),
            RefreshQueues::NAME => call.later::<RefreshQueues>(async move |_| {
                service.started.set(service.started.get() + 1);
                service.release.acquire().await.unwrap().forget();
                Ok(Empty {})
            }),
            CheckForDecommissioningNodes::NAME => {
                call.later::<CheckForDecommissioningNodes>(async move |_| {
                    service.started.set(service.started.get() + 1);
                    let decommissioning_nodes = vec![NodeId { host: "n".repeat(8 << 20), port: 1 }];
                    Ok(CheckForDecommissioningNodesResponse { decommissioning_nodes })
                })
            }
            RefreshNodes::NAME if self.moved => call.reply::<RefreshNodes>(Ok(Empty {})),
            RefreshNodes::NAME => call.move_connection(|connection| {
                spawn_local(connection.serve(TestService { moved: true, ..service }));
            }),
            _ => call.unknown_method(),
        }
    }
}

fn with_server(limits: Limits, story: impl AsyncFnOnce(SocketAddr, TestService)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        let listener = Listener::bind("127.0.0.1:0", limits).unwrap();
        let address = listener.address().unwrap();
        let service =
            TestService { moved: false, started: Rc::default(), release: Rc::new(Semaphore::new(0)) };
        let template = service.clone();
        spawn_local(async move {
            loop {
                spawn_local(listener.accept().await.serve(template.clone()));
            }
        });
        tokio::time::timeout(Duration::from_secs(60), story(address, service)).await.expect("the story hung");
    });
}

async fn connect(address: SocketAddr) -> Client {
    Client::connect(address, PROTOCOL, Login::User("ann".into())).await.unwrap()
}

async fn echo(client: &mut Client, user: &str) -> Option<Vec<String>> {
    let reply = client.call::<GetGroupsForUser>(&GetGroupsForUserRequest { user: user.into() }).await;
    reply.ok().map(|reply| reply.groups)
}

/// A socket on which a login and whatever `calls` adds were sent in one go.
async fn send(address: SocketAddr, calls: impl FnOnce(&mut Session, &mut Vec<u8>)) -> TcpStream {
    let mut bytes = Vec::new();
    calls(&mut Session::start(PROTOCOL, Login::User("ann".into()), &mut bytes), &mut bytes);
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(&bytes).await.unwrap();
    socket
}

async fn next_reply_id(socket: &mut TcpStream) -> u32 {
    let mut frame = vec![0; socket.read_u32().await.unwrap() as usize];
    socket.read_exact(&mut frame).await.unwrap();
    let header: RpcResponseHeader = frame::take_message(&mut frame.as_slice()).unwrap();
    assert_eq!(header.status(), RpcStatus::Success, "{header:?}");
    header.call_id
}

async fn assert_closed(mut socket: TcpStream) {
    assert_eq!(socket.read(&mut [0]).await.unwrap_or(0), 0);
}

#[test]
fn a_call_of_many_reads_and_a_reply_of_many_writes_arrive_whole() {
    with_server(Limits::default(), async |address, _| {
        let name = "n".repeat(20 << 20);
        assert!(echo(&mut connect(address).await, &name).await.unwrap()[0] == name);
    });
}

#[test]
fn a_quick_call_overtakes_a_slow_one() {
    with_server(Limits::default(), async |address, service| {
        let mut socket = send(address, |session, out| {
            session.put_call::<RefreshQueues>(&Empty {}, out);
            session.put_call::<GetGroupsForUser>(&Default::default(), out);
        })
        .await;
        assert_eq!(next_reply_id(&mut socket).await, 1);
        service.release.add_permits(1);
        assert_eq!(next_reply_id(&mut socket).await, 0);
    });
}

#[test]
fn calls_beyond_the_limit_in_flight_wait_their_turn() {
    with_server(Limits { calls_in_flight: 3, ..Limits::default() }, async |address, service| {
        let ten_calls = |session: &mut Session, out: &mut _| {
            (0..10).for_each(|_| _ = session.put_call::<RefreshQueues>(&Empty {}, out));
        };
        let mut socket = send(address, ten_calls).await;
        for answered in 0..10 {
            service.release.add_permits(1);
            assert_eq!(next_reply_id(&mut socket).await, answered);
            assert!(service.started.get() <= answered as usize + 1 + 3);
        }
    });
}

#[test]
fn long_replies_are_worked_out_only_as_fast_as_they_are_read() {
    with_server(Limits::default(), async |address, service| {
        let twenty_calls = |session: &mut Session, out: &mut _| {
            (0..20).for_each(|_| _ = session.put_call::<CheckForDecommissioningNodes>(&Empty {}, out));
        };
        let mut socket = send(address, twenty_calls).await;
        for answered in 0..20 {
            assert_eq!(next_reply_id(&mut socket).await, answered);
            // The sockets' own buffers hold a few.
            assert!(service.started.get() <= answered as usize + 8);
        }
    });
}

#[test]
fn a_moved_connection_loses_no_call() {
    with_server(Limits::default(), async |address, service| {
        let mut socket = send(address, |session, out| {
            session.put_call::<RefreshQueues>(&Empty {}, out);
            session.put_call::<RefreshNodes>(&Default::default(), out);
            session.put_call::<GetGroupsForUser>(&Default::default(), out);
        })
        .await;
        service.release.add_permits(1);
        for id in 0..3 {
            assert_eq!(next_reply_id(&mut socket).await, id);
        }
        let mut client = connect(address).await;
        client.call::<RefreshNodes>(&Default::default()).await.unwrap();
        assert_eq!(echo(&mut client, "ann").await.unwrap(), ["ann", "true"]);
    });
}

#[test]
fn a_slow_frame_or_handshake_costs_only_its_own_connection() {
    with_server(Limits { stall: Duration::from_millis(200), ..Limits::default() }, async |address, _| {
        let mut quiet = connect(address).await;
        let half_a_frame = send(address, |_, out| out.extend([0, 0, 1, 0, 7])).await;
        let mute = TcpStream::connect(address).await.unwrap();
        assert_closed(half_a_frame).await;
        assert_closed(mute).await;
        assert!(echo(&mut quiet, "ann").await.is_some());
    });
}

#[test]
fn a_silent_connection_is_closed_in_the_end() {
    with_server(Limits { idle: Duration::from_millis(50), ..Limits::default() }, async |address, _| {
        assert_closed(send(address, |_, _| {}).await).await;
    });
}

#[test]
fn unfinished_frames_share_one_allowance_which_comes_back() {
    with_server(Limits { buffered: 100_000, ..Limits::default() }, async |address, _| {
        assert_eq!(echo(&mut connect(address).await, &"n".repeat(400_000)).await, None);
        let mut client = connect(address).await;
        for _ in 0..3 {
            assert!(echo(&mut client, &"n".repeat(100_000)).await.is_some());
        }
    });
}

#[test]
fn a_connection_beyond_the_limit_is_closed_and_the_others_carry_on() {
    with_server(Limits { connections: 1, ..Limits::default() }, async |address, _| {
        let mut first = connect(address).await;
        assert_closed(TcpStream::connect(address).await.unwrap()).await;
        assert!(echo(&mut first, "ann").await.is_some());
    });
}
