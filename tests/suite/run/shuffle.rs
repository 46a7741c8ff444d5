//! The test is the AM, the maps and the reducers of a MapReduce job. Stock ones run in `tests/interop/`.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heddle_wire::client::{Client, Login};
use heddle_wire::keys::Key;
use heddle_wire::protocols::{client, containers, master};
use heddle_wire::{Method, messages as pb};

use super::site::{Site, eventually, http, outcome};

const SECRET: &[u8] = b"secret";

fn call<M: Method>(address: impl ToString, login: &Login, request: M::Request) -> M::Response {
    actix::System::new().block_on(async {
        let mut client = Client::connect(address.to_string(), M::PROTOCOL, login.clone()).await.unwrap();
        client.call::<M>(&request).await.unwrap()
    })
}

/// Starts one task that brings the job's token, and returns the shuffle's port.
fn start_job(site: &Site) -> i32 {
    let (clients, masters) = (site.server.address("client"), site.server.address("masters"));
    let user = Login::User("ana".into());
    let application_id = call::<client::GetNewApplication>(clients, &user, pb::Empty {}).application_id;
    let mut submission = pb::SubmitApplicationRequest::default();
    submission.application_submission_context.application_id = application_id;
    submission.application_submission_context.unmanaged_am = true;
    call::<client::SubmitApplication>(clients, &user, submission);
    let report = call::<client::GetApplicationReport>(
        clients,
        &user,
        pb::GetApplicationReportRequest { application_id },
    );
    let am = Login::Token(report.application_report.am_rm_token.unwrap(), Default::default());
    call::<master::RegisterApplicationMaster>(masters, &am, Default::default());

    let capability = pb::Resource::new(1024, 1);
    let ask = pb::ResourceRequest {
        resource_name: "*".into(),
        capability,
        num_containers: 1,
        ..Default::default()
    };
    let mut request = pb::AllocateRequest { ask: vec![ask], ..Default::default() };
    let (container, node) = eventually("a container", || {
        let mut reply = call::<master::Allocate>(masters, &am, std::mem::take(&mut request));
        request.response_id = reply.response_id;
        reply.allocated_containers.pop().zip(reply.nm_tokens.pop())
    });

    let token = [b"\0\x06", SECRET, b"\x0dmapreduce.job\0"].concat();
    let start = pb::StartContainerRequest {
        container_launch_context: pb::ContainerLaunchContext {
            service_data: vec![pb::StringBytesMap { key: "mapreduce_shuffle".into(), value: token }],
            command: vec!["true".into()],
            ..Default::default()
        },
        container_token: container.container_token.unwrap(),
    };
    let request = pb::StartContainersRequest { start_container_request: vec![start] };
    let address = format!("{}:{}", node.node_id.host, node.node_id.port);
    let mut reply =
        call::<containers::StartContainers>(address, &Login::Token(node.token, Default::default()), request);
    i32::from_be_bytes(reply.services_meta_data.pop().unwrap().value.try_into().unwrap())
}

fn put(folder: &Path, name: &str, bytes: &[u8]) {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join(name), bytes).unwrap();
}

/// Each record is an offset, a raw length and a stored length.
fn index(records: [[u64; 3]; 2]) -> Vec<u8> {
    let bytes: Vec<u8> = records.as_flattened().iter().flat_map(|number| number.to_be_bytes()).collect();
    let mut crc = flate2::Crc::new();
    crc.update(&bytes);
    [bytes, u64::from(crc.sum()).to_be_bytes().into()].concat()
}

fn hash(secret: &[u8], text: &str) -> String {
    BASE64_STANDARD.encode(Key::new(pb::MasterKey { key_id: 0, bytes: secret.into() }).sign(text.as_bytes()))
}

#[test]
fn a_reducer_that_knows_the_jobs_secret_gets_its_part_of_each_map_until_the_job_ends() {
    let site = Site::new("");
    let agent = site.agent(1024);
    let (port, app) = (start_job(&site), site.app());
    eventually("the task to end", || {
        site.json(&format!("apps/{app}/logs"))["containers"][0]["exitStatus"].as_i64()
    });
    let map = |number| format!("{}_m_00000{number}_0", app.replace("application", "attempt"));
    let folder = |disk, number| {
        agent.folder.join(format!("disk{disk}/usercache/ana/appcache/{app}/output/{}", map(number)))
    };
    let good = index([[0, 2, 2], [2, 300, 3]]);
    for (number, index) in [(0, good.clone()), (1, good.clone()), (2, [&[1], &good[1..]].concat())] {
        put(&folder(1, number), "file.out.index", &index);
        put(&folder(2, number), "file.out", format!("abcd{number}").as_bytes());
    }
    let fetch = |secret: &[u8], reducer: u32, maps: &[u32]| {
        let maps = maps.iter().map(|&number| map(number)).collect::<Vec<_>>().join(",");
        let target =
            format!("{port}/mapOutput?job={}&reduce={reducer}&map={maps}", app.replace("application", "job"));
        let request =
            http().get(format!("http://127.0.0.1:{target}")).header("UrlHash", hash(secret, &target));
        let mut reply = request.header("name", "mapreduce").header("version", "1.0.0").call().unwrap();
        if reply.status() == 200 {
            assert_eq!(reply.headers()["ReplyHash"], hash(secret, &hash(secret, &target)));
        }
        (reply.status().as_u16(), reply.body_mut().read_to_vec().unwrap())
    };

    let segment = |number| {
        let (id, data) = (map(number), format!("cd{number}"));
        [&[id.len() as u8], id.as_bytes(), &[3, 0x8e, 0x01, 0x2c, 1], data.as_bytes()].concat()
    };
    assert_eq!(fetch(SECRET, 1, &[1, 0]), (200, [segment(1), segment(0)].concat()));
    assert_eq!(fetch(b"guess", 1, &[0]).0, 401);
    let (damaged, absent, no_such_reducer) = ((1, [0, 2]), (1, [0, 3]), (2, [0, 1]));
    assert_eq!(
        [damaged, absent, no_such_reducer].map(|(reducer, maps)| fetch(SECRET, reducer, &maps).0),
        [500; 3]
    );

    assert_eq!(outcome(&mut site.heddle(&format!("application -kill {app}"))).0, 0);
    eventually("the job to be forgotten", || (fetch(SECRET, 1, &[0]).0 == 401).then_some(()));
}
