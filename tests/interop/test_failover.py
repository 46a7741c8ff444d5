"""Two servers on Debian's ZooKeeper, with sessions of three seconds."""

import json
import signal
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from conftest import reachable
from harness import run, tools, wait_for
from harness.files import LocalFiles
from harness.pair import HOSTS, LOCK, MANUAL, STORE, Pair
from harness.spark import SparkJob, assert_succeeds

# The session's timeout, ZooKeeper's tick, and time to load the store on a busy machine.
ONE_LEADER_WITHIN = 10


@pytest.fixture
def pair(request, tmp_path):
    with Pair(reachable(tmp_path), getattr(request, "param", None)) as made:
        yield made


class Stay(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


def ask(url, method="GET"):
    """The status, headers and text of one reply. No redirect is followed."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), Stay)
    try:
        reply = opener.open(urllib.request.Request(url, method=method), timeout=10)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, reply.headers, reply.read().decode()


def test_situation_19_each_server_answers_for_itself_and_a_standby_redirects_the_rest(pair):
    pair.start_both()
    leader, standby = pair.url_of(pair.leader()), pair.url_of("rm2")
    wait_for("the standby to learn who leads", lambda: ask(f"{standby}/cluster")[0] == 307)

    assert [pair.state(name) for name in HOSTS] == ["ACTIVE", "STANDBY"]
    assert [ask(url + path)[0] for path in ("/healthz", "/readyz") for url in (leader, standby)] == [200, 200, 200, 503]
    assert [ask(f"{url}/isActive")[0] for url in (leader, standby)] == [200, 405]
    ours, theirs = (ask(f"{url}/metrics")[2] for url in (standby, leader))
    assert "\nheddle_leader 0\n" in ours and "\nheddle_leader 1\n" in theirs
    assert "heddle_queue_" in theirs and "heddle_queue_" not in ours
    assert '"State": "standby"' in ask(f"{standby}/jmx?qry=Hadoop:service=ResourceManager,name=RMInfo")[2]
    for method, path in [("GET", "/ws/v1/cluster/apps?states=RUNNING"), ("POST", "/heddle/v1/submissions")]:
        status, headers, _ = ask(standby + path, method)
        assert (status, headers["Location"]) == (307, leader + path)

    app = pair.submit()
    pair.heddle("application", "-kill", app, "--url", standby)
    assert pair.rest(f"apps/{app}/state")["state"] == "KILLED"


def test_situation_18_a_demoted_leader_and_one_cut_off_from_its_store_each_leave_exactly_one(pair):
    pair.start_both()
    pair.leader()
    app = pair.submit()
    refused = pair.heddle("rmadmin", "-transitionToStandby", "rm1", check=False)
    assert refused.returncode == 1 and "--forcemanual" in refused.stderr

    pair.heddle("rmadmin", "-transitionToStandby", "rm1", "--forcemanual")
    pair.leader(("rm2",), ONE_LEADER_WITHIN)
    wait_for("rm1 to stand by", lambda: pair.state("rm1") == "STANDBY", ONE_LEADER_WITHIN)
    assert pair.heddle("rmadmin", "-getAllServiceState").stdout.split()[1::2] == ["standby", "active"]

    pair.links["rm2"].is_whole.clear()
    pair.leader(("rm1",), ONE_LEADER_WITHIN)
    assert wait_for("rm2 to answer", lambda: pair.state("rm2")) == "STANDBY"
    assert "ZooKeeper cannot be reached" in pair.heddle("rmadmin", "-checkHealth", "rm2", check=False).stderr
    assert app in pair.heddle("application", "-list").stdout


@pytest.mark.parametrize("pair", [MANUAL], indirect=True, ids=["manual"])
def test_the_stock_rmadmin_sees_and_moves_the_lead(pair):
    pair.start_both()
    assert pair.yarn("rmadmin", "-getServiceState", "rm1").stdout.strip() == "standby"
    assert ask(f"{pair.url_of('rm1')}/cluster")[0] == 503

    pair.yarn("rmadmin", "-transitionToActive", "rm2")
    assert pair.yarn("rmadmin", "-getAllServiceState").stdout.split()[1::2] == ["standby", "active"]
    pair.yarn("rmadmin", "-checkHealth", "rm2")
    pair.yarn("rmadmin", "-refreshQueues")
    assert "rm2 is active" in pair.heddle("rmadmin", "-transitionToActive", "rm1", check=False).stderr

    pair.yarn("rmadmin", "-transitionToStandby", "rm2")
    pair.yarn("rmadmin", "-transitionToActive", "rm1")
    assert [pair.state(name) for name in HOSTS] == ["ACTIVE", "STANDBY"]


def strike(pair, how):
    """Returns what undoes it."""
    process = pair.servers["rm1"].process
    match how:
        case "killed":
            pair.servers["rm1"].crash()
            return lambda: pair.start_server("rm1")
        case "frozen":
            process.send_signal(signal.SIGSTOP)
            return lambda: process.send_signal(signal.SIGCONT)
        case "cut off":
            pair.links["rm1"].is_whole.clear()
            return pair.links["rm1"].is_whole.set
        case _:
            pair.zookeeper.command("delete", LOCK)
            return lambda: None


@pytest.mark.parametrize("how", ["killed", "frozen", "cut off", "robbed of its lock"])
def test_under_load_there_are_never_two_granting_leaders_and_nothing_is_lost(pair, how):
    load = "--nodes=50 --apps=8 --queues=2x2 --pending=20 --heartbeat-interval=100ms --allocate-interval=100ms"
    timing = "--container-lifetime=2s --call-timeout=1s --duration=14s"
    tester = pair.prepare_load_test("capacity", *load.split(), *timing.split())
    pair.start_both()
    pair.leader()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, tester, check=False)
        # A container that has ended shows that the first leader's grants have reached the tester.
        wait_for("the load", lambda: running.done() or pair.jmx("QueueMetrics,q0=root")["AggregateContainersReleased"])
        undo = strike(pair, how)
        pair.leader(("rm2",), ONE_LEADER_WITHIN)
        assert pair.state("rm1") != "ACTIVE"
        undo()
        assert wait_for("rm1 to answer", lambda: pair.state("rm1")) == "STANDBY"
        done = running.result()

    assert done.returncode == 0, done.stdout + done.stderr
    assert [epoch["epoch"] for epoch in json.loads(done.stdout)["epochs"]] == [0, 1]


def test_a_leader_whose_process_ends_costs_no_wait_for_its_session(tmp_path):
    with Pair(reachable(tmp_path), session_ms=600_000, tick_ms=30_000) as pair:
        pair.start_both()
        pair.leader()
        app = pair.submit()

        pair.servers["rm1"].crash()

        pair.leader(("rm2",))
        assert [it["id"] for it in pair.apps()] == [app]


def test_a_submission_too_large_for_a_znode_is_refused_alone_and_a_newer_store_untouched(pair):
    pair.start_server("rm1")
    pair.leader()
    master = {"size": {"mb": 1024, "vcores": 1}, "command": "x" * 900_000}
    fits = [pair.submit({"am": master}) for _ in range(3)]
    with pytest.raises(urllib.error.HTTPError) as refusal:
        pair.submit({"am": {**master, "command": "x" * 1_000_000}})
    assert refusal.value.code == 400 and b"bytes in the store" in refusal.value.read()

    pair.servers["rm1"].process.terminate()
    pair.start_server("rm2")
    pair.leader(("rm2",))
    assert [app["id"] for app in pair.apps()] == fits

    pair.servers["rm2"].process.terminate()
    pair.zookeeper.command("set", f"{STORE}/format", "3")
    before = pair.zookeeper.command("stat", f"{STORE}/fence").partition("cZxid")[2]
    refused = run(
        [tools.binary(), "serve", f"--data={pair.folder}", "-Dyarn.resourcemanager.ha.id=rm1"], pair.env, check=False
    )
    assert refused.returncode == 1 and "format is version 3" in refused.stderr
    assert "dataVersion" in before and pair.zookeeper.command("stat", f"{STORE}/fence").partition("cZxid")[2] == before


def test_with_an_acl_nobody_else_reads_the_keys(pair):
    pair.start_server("rm1", "-Dhadoop.zk.acl=auth::rwcda", "-Dhadoop.zk.auth=digest:rm:hunter2")
    pair.leader()
    assert "Insufficient permission" in pair.zookeeper.command("get", f"{STORE}/records/keys")
    assert "hunter2" not in pair.servers["rm1"].output()


def test_a_command_on_an_agent_follows_the_leader(pair):
    pair.start_both()
    pair.leader()
    pair.start_agent(mb=1024)
    gate = pair.open_folder("gate") / "open"
    script = f"echo began $HEDDLE_COPY; until [ -e {gate} ]; do sleep 0.1; done"
    command = pair.start("run", [str(tools.binary()), "run", "-n", "2", "--", "sh", "-c", script])
    command.wait_for("the first copy", lambda: "began 0" in command.output())

    pair.servers["rm1"].crash()
    gate.touch()

    assert command.process.wait(timeout=60) == 0
    assert [line for line in command.output().splitlines() if line.startswith("began")] == ["began 0", "began 1"]


def assert_spark_outlasts(cluster, outage, add_node):
    """The job needs a second executor, which it can only get afterwards."""
    job = SparkJob(cluster, LocalFiles(cluster), "lasting", "cluster", {"spark.executor.instances": 2})
    job.wait_for_executors(1)
    before = cluster.rest(f"apps/{job.report()['id']}/appattempts")["appAttempts"]["appAttempt"][0]["containerId"]
    outage()
    job.wait_for_executors(1)
    add_node(mb=1024)
    job.wait_for_executors(2)
    assert_succeeds(job)
    attempts = cluster.rest(f"apps/{job.report()['id']}/appattempts")["appAttempts"]["appAttempt"]
    assert [attempt["containerId"] for attempt in attempts] == [before]


def test_spark_finishes_across_a_failover_on_a_stock_nodemanager(pair):
    pair.start_both()
    pair.leader()
    pair.start_nodemanager(mb=2048)

    def fail_over():
        pair.servers["rm1"].crash()
        pair.leader()

    assert_spark_outlasts(pair, fail_over, pair.start_nodemanager)


def test_spark_finishes_across_a_restart_on_agents(new_cluster):
    cluster = new_cluster()
    server = cluster.start_heddle()
    cluster.start_agent(mb=2048)
    cluster.act_as_containers()

    def restart():
        server.crash()
        cluster.start_heddle()

    assert_spark_outlasts(cluster, restart, cluster.start_agent)
