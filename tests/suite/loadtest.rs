//! `heddle-loadtest` against a real server, for a second or two.

use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches};
use heddle_loadtest::{Options, Report, find_limit, html, write_config};

use crate::console::rig::capacity_xml;
use crate::life::client::site;
use crate::support::Server;

const SMALL: &str = "--json --nodes 10 --apps 4 --queues 2x2 --node-mb 16384 --pending 20 \
    --heartbeat-interval 50ms --allocate-interval 50ms --container-lifetime 200ms";

/// Flags override those of the small cluster.
fn options(flags: &str) -> Options {
    let words =
        ["heddle-loadtest"].into_iter().chain(SMALL.split_whitespace()).chain(flags.split_whitespace());
    Options::from_arg_matches(&Options::command().args_override_self(true).get_matches_from(words)).unwrap()
}

pub fn server(flags: &str) -> Server {
    let folder = tempfile::tempdir().unwrap();
    write_config(&options(&format!("--write-config unused {flags}")), folder.path()).unwrap();
    let read = |name| Some((name, fs::read_to_string(folder.path().join(name)).ok()?));
    let files: Vec<_> = ["yarn-site.xml", "capacity-scheduler.xml", "fair-scheduler.xml"]
        .into_iter()
        .filter_map(read)
        .collect();
    Server::with_files(&files.iter().map(|(name, text)| (*name, text.as_str())).collect::<Vec<_>>())
}

pub fn load(server: &Server, flags: &str) -> Report {
    let report =
        heddle_loadtest::run(&options(&format!("--url {} {flags}", server.address("http")))).unwrap();
    assert!(report.passed && report.agreement.metrics.is_some(), "{report}");
    report
}

#[test]
fn every_queue_is_served_and_the_server_can_be_loaded_again() {
    for scheduler in ["capacity", "fair"] {
        let server = server(&format!("--scheduler {scheduler}"));
        for _ in 0..2 {
            let report = load(&server, "--duration 2s");
            assert_eq!(report.queues.len(), 4);
            assert!(
                report.queues.iter().all(|queue| queue.allocations > 0 && queue.wait_ms.is_some()),
                "{report}"
            );
        }
    }
}

#[test]
fn the_starved_workload_costs_the_hog_containers() {
    let server = server("--scheduler fair --preemption");
    let report = load(&server, "--workload starved --hog-percent 70 --duration 7s");
    assert!(report.queues[0].preempted > 0, "{report}");
}

fn load_over_rpc(server: &Server, flags: &str) -> Report {
    let [client, masters, tracker] = ["client", "masters", "tracker"].map(|name| server.address(name).port());
    let ports = format!("--client-port {client} --scheduler-port {masters} --tracker-port {tracker}");
    load(server, &format!("--protocol rpc {ports} {flags}"))
}

#[test]
fn idle_nodes_are_given_nothing_and_the_servers_cost_is_metered() {
    let server = server("");
    let report =
        load_over_rpc(&server, &format!("--workload idle --duration 1s --server-pid {}", server.id()));
    let cost = report.server.as_ref().unwrap();
    assert!(report.allocations == 0 && report.heartbeats > 0, "{report}");
    assert!(cost.cost.heartbeats_per_cpu_second > 0.0 && cost.resident_mib > 1.0, "{report}");
}

#[test]
fn churn_turns_a_full_cluster_over_though_nodes_share_connections_and_masters_hang_up() {
    let flags = "--workload churn --duration 3s --nodes-per-connection 4 --connected-apps 1";
    let report = load_over_rpc(&server("--scheduler fair"), flags);
    assert!(report.allocations > 10 * 8, "{report}");
}

#[test]
fn plain_heartbeats_are_measured_at_each_rate_of_finishing() {
    let report = load_over_rpc(&server(""), "--workload plain --finish 0,4 --duration 2s");
    let [still, turning] = &report.windows[..] else { panic!("{report}") };
    assert!(turning.allocations_per_second > still.allocations_per_second, "{report}");
}

/// For a test with a server of its own.
fn serving(flags: &str) -> Options {
    options(&format!("--serve --heddle {} {flags}", env!("CARGO_BIN_EXE_heddle")))
}

#[test]
fn on_an_ordinary_day_applications_follow_each_other_on_full_nodes_whatever_the_protocol_and_threads() {
    for flags in
        ["--threads 3", "--protocol http --scheduler fair", "--scheduler fifo --queues 1 --node-vcores 2"]
    {
        let flags =
            format!("--workload ordinary --container-lifetime 600ms --app-lifetime 1s --duration 3s {flags}");
        let report = heddle_loadtest::run(&serving(&flags)).unwrap();
        assert!(report.passed && report.agreement.metrics.is_some(), "{report}");
        assert!(report.apps_started > 0 && report.allocations > 0 && report.percent_full > 0.0, "{report:?}");
        assert_eq!(report.timeline.len(), 3);
    }
}

#[test]
fn a_sites_files_give_their_queues_and_none_of_their_hosts_stores_or_scripts() {
    let (folder, outside) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = outside.local_addr().unwrap().to_string();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let settings = [
        ("yarn.resourcemanager.ha.enabled", "true"),
        ("yarn.resourcemanager.ha.rm-ids", "rm1,rm2"),
        ("yarn.resourcemanager.address", &address),
        ("hadoop.zk.address", &address),
        ("hadoop.security.authentication", "kerberos"),
        ("yarn.acl.enable", "true"),
        ("yarn.admin.acl", "nobody-here"),
        ("yarn.resourcemanager.nodes.include-path", &path("hosts")),
        ("heddle.audit.file", &path("audit")),
        ("yarn.nodemanager.resource.memory-mb", "16384"),
        ("yarn.scheduler.maximum-allocation-mb", "${yarn.nodemanager.resource.memory-mb}"),
    ];
    let queues = [
        ("root.queues", "a,b,c,<d>"),
        ("root.acl_submit_applications", " "),
        ("root.a.capacity", "25"),
        ("root.b.capacity", "25"),
        ("root.c.capacity", "25"),
        ("root.<d>.capacity", "25"),
    ];
    fs::write(path("yarn-site.xml"), site(&settings)).unwrap();
    fs::write(path("capacity-scheduler.xml"), capacity_xml(&queues).replace("<d>", "&lt;d>")).unwrap();
    fs::write(path("hosts"), "elsewhere\n").unwrap();

    let report = heddle_loadtest::run(&serving(&format!("--conf {} --duration 1s", path("")))).unwrap();

    assert!(report.passed && report.queues.iter().all(|queue| queue.allocations > 0), "{report}");
    outside.set_nonblocking(true).unwrap();
    assert!(outside.accept().is_err());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);

    html::write_report(path("report.html").as_ref(), &report).unwrap();
    let page = fs::read_to_string(path("report.html")).unwrap();
    assert!(page.contains("<td>root.&lt;d&gt;</td>") && page.matches("<svg").count() == 4, "{page}");
    assert!(["<script", "src=", "href=", "url("].iter().all(|link| !page.contains(link)));
}

#[test]
fn a_folder_without_a_configuration_is_refused_and_a_size_that_it_forbids_names_the_flag() {
    let folder = tempfile::tempdir().unwrap();
    let flags = format!("--conf {} --queues 1 --container-mb 10000", folder.path().display());
    let refusal = || heddle_loadtest::run(&serving(&flags)).unwrap_err().to_string();
    assert!(refusal().contains("has no yarn-site.xml"));
    fs::write(folder.path().join("yarn-site.xml"), site(&[])).unwrap();
    assert!(refusal().contains("--container-mb"));
}

#[test]
fn the_search_for_a_limit_stops_at_the_most_nodes_or_says_that_no_step_held() {
    let search = |flags: &str, latency| {
        let flags = format!("--find-limit --warm-up 0s --duration 1s --heartbeat-interval 600ms {flags}");
        find_limit(&serving(&flags), latency).unwrap()
    };
    let easy = search("--max-nodes 15", Duration::from_secs(30));
    assert_eq!(easy.steps.iter().map(|step| step.nodes).collect::<Vec<_>>(), [10, 15]);
    assert!(easy.passed && easy.nodes == 15 && easy.to_string().contains("--max-nodes"), "{easy}");

    let impossible = search("--nodes 2", Duration::from_nanos(1));
    assert!(!impossible.passed && impossible.nodes == 0 && impossible.steps.len() == 2, "{impossible}");
}

#[test]
fn a_server_for_a_load_test_ends_when_its_tester_has_gone() {
    let server = Server::new(&[]);
    let mut command = server.own_command();
    let ended = command.arg("--for-load-test").stdin(std::process::Stdio::null()).output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert!(!String::from_utf8_lossy(&ended.stderr).contains("heddle: "), "{ended:?}");
}

#[test]
fn a_configuration_of_someone_elses_is_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("capacity-scheduler.xml"), "<configuration/>").unwrap();
    let refusal = write_config(&options(""), folder.path()).unwrap_err();
    assert!(refusal.to_string().contains("capacity-scheduler.xml is not the load tester's own"));
    assert!(!folder.path().join("yarn-site.xml").exists());
}
