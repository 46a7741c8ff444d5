"""One store for a Java ResourceManager, which is rm1, and Heddle, which is rm2."""

import contextlib
import http.client
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from conftest import reachable
from harness import tools, wait_for
from harness.cluster import CAPACITY, FAIR
from harness.files import Hdfs
from harness.flink import start_flink
from harness.pair import HADOOP_STORE, HOSTS, MANUAL, STORE, Pair
from harness.realm import ADMIN, OWNER, Realm, SecureHdfs
from harness.sleeper import Sleeper
from harness.spark import SparkJob, assert_succeeds
from harness.zookeeper import Session
from test_moving import QUICK, assert_carries_on, containers, end

APPS = f"{HADOOP_STORE}/RMAppRoot"


@pytest.fixture
def pair(request, tmp_path):
    with Pair(reachable(tmp_path), QUICK | getattr(request, "param", {}), session_ms=6000) as made:
        yield made


@pytest.mark.long
@pytest.mark.parametrize("kind", ["capacity", "fair", "kerberos"])
def test_spark_and_a_flink_stream_run_on_while_the_lead_goes_to_and_fro(tmp_path, kind):
    placement = '<queuePlacementPolicy><rule name="default"/></queuePlacementPolicy>'
    shares = f"<allocations><queueMaxAMShareDefault>-1</queueMaxAMShareDefault>{placement}</allocations>"
    site = QUICK | {"yarn.application.classpath": f"{tmp_path}/conf,{tools.hadoop_classpath()}"}
    with Pair(reachable(tmp_path), site, 10_000, scheduler=FAIR if kind == "fair" else CAPACITY) as pair:
        (pair.conf / "fair-scheduler.xml").write_text(shares)
        if realm := kind == "kerberos" and Realm(pair):
            # The harness reads Hadoop's REST API as nobody.
            realm.secure_cluster(site={"yarn.acl.enable": False, "yarn.admin.acl": f"{ADMIN},{OWNER}"})
            realm.act_as(OWNER)
        hdfs = SecureHdfs(realm) if realm else Hdfs(pair)
        pair.start_hadoop_then_heddle()
        pair.start_nodemanager(mb=4096)
        pair.start_agent(mb=4096)
        spark = SparkJob(pair, hdfs, "sums", "cluster", {"spark.executor.instances": 2})
        flink = start_flink(pair, "STREAMING")
        spark.let("map")
        spark.wait_for_executors(2)
        spark.wait_for_shuffle()
        held = {app["id"]: containers(pair, app["id"]) for app in pair.apps()}
        assert [node["numContainers"] > 0 for node in pair.rest("nodes")["nodes"]["node"]] == [True, True]
        assert sorted(map(len, held.values())) == [2, 3]
        manager, ended, epochs = (flink / "manager").read_text(), set(), []

        for move, to in [
            (pair.hand_over, "rm2"),
            (pair.hand_over, "rm1"),
            (pair.crash_over, "rm2"),
            (pair.crash_over, "rm1"),
        ]:
            move(to)
            for app, its in held.items():
                assert_carries_on(pair, app, its)
            assert {app["id"] for app in pair.apps("states=KILLED")} == ended
            probe = Sleeper(pair).start("probe", tasks=0)
            epochs += [container.split("_")[1] for container in containers(pair, probe)]
            pair.yarn("application", "-kill", probe)
            assert probe not in ended | held.keys()
            ended.add(probe)

        assert epochs == ["e01", "e02", "e03", "e04"]
        assert_succeeds(spark)
        (flink / "go").touch()
        (stream,) = wait_for("the stream's end", lambda: pair.apps("applicationTypes=Apache%20Flink&states=FINISHED"))
        assert (stream["finalStatus"], (flink / "answer").read_text()) == ("SUCCEEDED", "500500")
        assert (flink / "manager").read_text() == manager


@pytest.mark.long
def test_under_kerberos_each_honours_the_others_delegation_tokens(pair):
    realm = Realm(pair)
    web = {"type": "kerberos", "kerberos.principal": "*", "kerberos.keytab": realm.keytab("HTTP")}
    core = {f"hadoop.http.authentication.{key}": value for key, value in web.items()}
    realm.secure_cluster(
        core=core | {"hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer"}
    )
    realm.act_as(ADMIN)
    pair.state = lambda name: pair.heddle("rmadmin", "-getServiceState", name, check=False).stdout.strip().upper()
    pair.start_hadoop_then_heddle()

    def call(user, path, *flags):
        return realm.curl(user, f"{pair.url}/ws/v1/cluster/{path}", *flags)

    def issue():
        return json.loads(call(OWNER, "delegation-token", "--json", json.dumps({"renewer": ADMIN}))[1])["token"]

    def is_good(token):
        """Hadoop's web login keeps the keys that it started with, so only a renewal shows what it has recovered."""
        subject = f"Hadoop-YARN-RM-Delegation-Token: {token}"
        return call(ADMIN, "delegation-token/expiration", "-XPOST", "-H", subject)[0] == 200

    def cancel(token):
        assert call(OWNER, "delegation-token", "-XDELETE", "-H", f"Hadoop-YARN-RM-Delegation-Token: {token}")[0] == 200

    good, cancelled = [], []
    for to in ("rm2", "rm1", "rm2"):
        good += [issue(), issue()]
        cancelled.append(good.pop(0))
        cancel(cancelled[-1])
        pair.hand_over(to)
        assert list(map(is_good, good + cancelled)) == [True] * len(good) + [False] * len(cancelled)


def submission(pair):
    app = pair.rest("apps/new-application?user.name=ann", "POST")["application-id"]
    return {"application-id": app, "unmanaged-AM": True, "am-container-spec": {}}


def submit(pair):
    """As with Hadoop's own client, it counts once its state shows that it is stored."""
    body = submission(pair)
    pair.rest("apps?user.name=ann", "POST", body)
    app = body["application-id"]
    wait_for("it to be stored", lambda: pair.rest(f"apps/{app}/state")["state"] == "ACCEPTED", 2)
    return app


@pytest.mark.long
def test_twenty_alternations_under_load_lose_no_acknowledged_application(pair):
    pair.start_hadoop_then_heddle()
    states, is_done = {}, threading.Event()

    def load(kills):
        while not is_done.wait(0.05):
            with contextlib.suppress(OSError, http.client.HTTPException, TypeError, ValueError):
                app = submit(pair)
                states[app] = None if kills else "ACCEPTED"
                if kills and len(states) < 900:
                    reply = pair.rest(f"apps/{app}/state?user.name=ann", "PUT", {"state": "KILLED"})
                    states[app] = "KILLED" if reply["state"] == "KILLED" else None

    with ThreadPoolExecutor(3) as pool:
        loads = [pool.submit(load, kills) for kills in (True, False, False)]
        try:
            for turn in range(20):
                before = len(states)
                wait_for("submissions", lambda before=before: len(states) > before + 10)
                (pair.crash_over if turn % 5 == 4 else pair.hand_over)("rm1" if turn % 2 else "rm2")
        finally:
            is_done.set()
        assert [it.result() for it in loads] == [None] * 3

    for leader in HOSTS:
        if leader == "rm2":
            pair.hand_over(leader)
        wait_for("recovery", lambda: not pair.apps("states=NEW,SUBMITTED"))
        found = {app["id"]: app["state"] for app in pair.apps()}
        assert {
            app: state
            for app, state in states.items()
            if found.get(app, "LOST") not in ([state] if state else ["ACCEPTED", "KILLED"])
        } == {}
    print(f"{len(states)} applications")


@pytest.mark.long
@pytest.mark.parametrize("pair", [{}, MANUAL], indirect=True, ids=["automatic", "manual"])
def test_a_frozen_leader_of_either_kind_writes_nothing_after_it_wakes(pair):
    pair.start_hadoop_then_heddle()
    for frozen, other in (("rm1", "rm2"), ("rm2", "rm1")):
        kept, late = submit(pair), submission(pair)
        connection = http.client.HTTPConnection(pair.url.removeprefix("http://"), timeout=60)
        pair.servers[frozen].process.send_signal(signal.SIGSTOP)
        connection.request(
            "POST", "/ws/v1/cluster/apps?user.name=ann", json.dumps(late), {"Content-Type": "application/json"}
        )
        if MANUAL.items() <= pair.site.items():
            wait_for(
                "the lead",
                lambda other=other: pair.heddle("rmadmin", "-transitionToActive", other, check=False).returncode == 0,
            )
        pair.leader((other,))
        wait_for("recovery", lambda kept=kept: pair.rest(f"apps/{kept}/state")["state"] == "ACCEPTED")
        with Session(pair.zookeeper) as session:
            stored = session.tree(HADOOP_STORE)

        pair.servers[frozen].process.send_signal(signal.SIGCONT)

        wait_for(f"{frozen} to stand by", lambda frozen=frozen: pair.state(frozen) == "STANDBY")
        connection.close()
        with Session(pair.zookeeper) as session:
            assert session.tree(HADOOP_STORE) == stored and f"{APPS}/{late['application-id']}" not in stored
        assert pair.state(other) == "ACTIVE"


def test_an_unreadable_record_costs_its_application_alone_and_an_unknown_version_is_refused(pair):
    server = pair.start_server("rm1")
    pair.leader()
    bad, good = pair.submit(), pair.submit()
    server.terminate()
    with Session(pair.zookeeper) as session:
        session.set(f"{APPS}/{bad}", b"\xff\xff")
        server = pair.start_server("rm2")
        pair.leader(("rm2",))
        assert [app["id"] for app in pair.apps()] == [good]
        assert "\nheddle_store_unreadable_records 1\n" in pair.http("/metrics")
        end(pair, good)
        assert session.get(f"{APPS}/{bad}") == b"\xff\xff"

        server.terminate()
        session.set(f"{HADOOP_STORE}/RMVersionNode", b"\x08\x02\x10\x00")
        stored = session.tree("/rmstore")
        refused = pair.heddle("serve", f"--data={pair.folder}", "-Dyarn.resourcemanager.ha.id=rm1", check=False)
        assert refused.returncode == 1 and "has version 2.0" in refused.stderr
        assert session.tree("/rmstore") == stored


@pytest.mark.long_on("hadoop")
@pytest.mark.parametrize("then", ["heddle", "hadoop"])
def test_a_store_of_format_1_is_migrated_whole(pair, then):
    recorded = json.loads((tools.REPOSITORY / "tests/fixtures/zookeeper-1.json").read_text())
    with Session(pair.zookeeper) as session:
        session.create(["/rmstore"])
        for path, text in recorded["znodes"].items():
            session.create([STORE + path], text.encode())

    def assert_whole():
        wait_for("recovery", lambda: not pair.apps("states=NEW,SUBMITTED"))
        assert [
            {key: app[key] for key in recorded["apps"][0]} for app in sorted(pair.apps(), key=lambda it: it["id"])
        ] == recorded["apps"]

    pair.start_server("rm2")
    pair.leader()
    assert_whole()
    (pair.start_stock_server if then == "hadoop" else pair.start_server)("rm1")
    pair.servers["rm2"].crash()
    pair.leader(("rm1",))
    assert_whole()
    with Session(pair.zookeeper) as session:
        assert (session.get(f"{STORE}/format"), session.get(f"{HADOOP_STORE}/EpochNode")) == (b"2", b"\x08\x03")
        assert b"the command" in session.get(f"{APPS}/{recorded['apps'][0]['id']}")
        assert (
            json.loads(session.get(f"{STORE}/records/keys"))["master"]
            == json.loads(recorded["znodes"]["/records/keys"])["master"]
        )
