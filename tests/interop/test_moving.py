"""docs/moving.md: Heddle takes over from a Java ResourceManager and hands back, by the page's own commands."""

import json
import os
import re

import pytest

from conftest import reachable
from harness import run, tools, wait_for
from harness.conf import add_properties
from harness.pair import HADOOP_STORE, Pair
from harness.sleeper import Sleeper
from harness.zookeeper import Session

BLOCKS = re.findall(r"```sh\n(.*?)```", (tools.REPOSITORY / "docs/moving.md").read_text(), re.DOTALL)
QUICK = {
    "yarn.resourcemanager.connect.max-wait.ms": 300_000,
    "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": 1000,
}


def follow(cluster, words):
    """Runs the block of the page that has these words."""
    (script,) = [block for block in BLOCKS if words in block]
    script = script.replace("/etc/hadoop/conf", str(cluster.conf)).replace("http://rm1:8088", cluster.url)
    script = script.replace("/var/lib/heddle", f"{cluster.folder}/data")
    return run(["bash", "-ec", script], {**cluster.env, "PATH": f"{tools.BINARIES}:{os.environ['PATH']}"}).stdout


def containers(cluster, app):
    (attempt,) = cluster.rest(f"apps/{app}/appattempts")["appAttempts"]["appAttempt"]
    found = cluster.rest(f"apps/{app}/appattempts/{attempt['appAttemptId']}/containers") or {}
    listed = found.get("container", [])
    # Hadoop writes a list of one as the one.
    return {it["containerId"] for it in (listed if isinstance(listed, list) else [listed])}


def assert_carries_on(cluster, app, before):
    wait_for("its AM", lambda: cluster.rest(f"apps/{app}/state")["state"] == "RUNNING")
    wait_for("its containers", lambda: containers(cluster, app) == before)


def end(cluster, app):
    def is_killed():
        return cluster.rest(f"apps/{app}/state?user.name=root", "PUT", {"state": "KILLED"})["state"] == "KILLED"

    wait_for("the kill", is_killed)


def labelled(pair):
    entries = pair.rest("get-node-to-labels")["nodeToLabels"]["entry"]
    return {it["key"]: json.dumps(it["value"]).count('"ssd"') for it in entries if it["key"].startswith("far")}


def set_limit(pair, limit):
    params = {"entry": [{"key": "maximum-applications", "value": str(limit)}]}
    pair.http(
        "/ws/v1/cluster/scheduler-conf?user.name=root",
        "PUT",
        {"update-queue": [{"queue-name": "root.default", "params": params}]},
    )


def limit(pair):
    return pair.rest("scheduler")["scheduler"]["schedulerInfo"]["queues"]["queue"][0]["maxApplications"]


def test_the_lead_goes_to_heddle_and_back_with_jobs_labels_and_queue_changes(tmp_path):
    site = {
        "yarn.node-labels.enabled": True,
        "yarn.node-labels.fs-store.root-dir": f"file://{tmp_path}/labels",
        "yarn.scheduler.configuration.store.class": "zk",
        "yarn.resourcemanager.zk-appid-node.split-index": 2,
    }
    with Pair(reachable(tmp_path), QUICK | site, session_ms=10_000) as pair:
        pair.start_stock_server("rm1")
        pair.leader()
        pair.start_agent()
        sleeper = Sleeper(pair)
        running, ended = sleeper.start("running"), pair.submit_command("sleep 600")
        before = containers(pair, running)
        end(pair, ended)
        pair.rest("add-node-labels?user.name=root", "POST", {"nodeLabelInfo": [{"name": "ssd"}, {"name": "old"}]})
        pair.rest("nodes/far1:0/replace-labels?labels=ssd&user.name=root", "POST")
        pair.rest("nodes/far2:0/replace-labels?labels=ssd&user.name=root", "POST")
        set_limit(pair, 77)
        with Session(pair.zookeeper) as session:
            stored = session.tree("/rmstore")
            said = follow(pair, "--against")
            assert session.tree("/rmstore") == stored
        assert "Taking over: safe. 1 of 1 running application would carry over. Of 2 queues, 0 limits" in said, said

        pair.start_server("rm2", cuttable=False)
        follow(pair, "-transitionToActive rm2")
        pair.leader(("rm2",))
        assert_carries_on(pair, running, before)
        assert {it["id"]: it["state"] for it in pair.apps()} == {running: "RUNNING", ended: "KILLED"}
        assert (labelled(pair), limit(pair)) == ({"far1:0": 1, "far2:0": 1}, 77)
        second, second_ended = sleeper.start("second"), pair.submit_command("sleep 600")
        seconds = containers(pair, second)
        end(pair, second_ended)
        pair.heddle("rmadmin", "-removeFromClusterNodeLabels", "old")
        pair.heddle("rmadmin", "-replaceLabelsOnNode", "far2 far3=ssd")
        set_limit(pair, 88)

        follow(pair, "-transitionToActive rm1")
        pair.leader(("rm1",))
        assert_carries_on(pair, running, before)
        assert_carries_on(pair, second, seconds)
        assert {it["id"] for it in pair.apps("states=KILLED")} == {ended, second_ended}
        assert ({node for node, has in labelled(pair).items() if has}, limit(pair)) == ({"far1:0", "far3:0"}, 88)
        assert '"old"' not in pair.http("/ws/v1/cluster/get-node-labels")
        with Session(pair.zookeeper) as session:
            assert f"{HADOOP_STORE}/RMAppRoot/HIERARCHIES/2/{second[:-2]}/{second[-2:]}" in session.tree(HADOOP_STORE)


@pytest.mark.long
def test_a_single_resourcemanager_is_imported_and_its_store_is_left_as_it_was(new_cluster):
    cluster = new_cluster(site=QUICK | {"yarn.resourcemanager.recovery.enabled": True})
    server, store = cluster.start_resourcemanager(), cluster.folder / "tmp/yarn/system/rmstore"
    cluster.start_nodemanager()
    running, ended = Sleeper(cluster).start("running"), cluster.submit_command("sleep 600")
    before = containers(cluster, running)
    end(cluster, ended)
    assert "Taking over: safe. 1 of 1" in follow(cluster, "--against")
    assert "Stop it first" in cluster.heddle("import", f"--data={cluster.folder}/data", check=False).stderr
    server.stop()
    (store / f"FSRMStateRoot/RMAppRoot/{running}/{running}.new.tmp").write_bytes(b"torn")
    files = {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}

    assert "Imported 2 applications (1 not ended)" in follow(cluster, "heddle import")

    assert files == {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}
    assert "already" in cluster.heddle("import", f"--data={cluster.folder}/data", check=False).stderr
    cluster.start_heddle()
    assert_carries_on(cluster, running, before)
    assert cluster.rest(f"apps/{ended}/state")["state"] == "KILLED"
    assert all("_e01_" in it for it in containers(cluster, Sleeper(cluster).start("later")))


@pytest.mark.long
def test_the_check_names_what_would_be_lost_and_each_limit_that_differs(tmp_path):
    with Pair(reachable(tmp_path), session_ms=10_000) as pair:
        pair.write_capacity({"root.queues": "a,b", "root.a.capacity": 30, "root.b.capacity": 70})
        pair.start_stock_server("rm1")
        pair.leader()
        apps = [pair.rest("apps/new-application?user.name=ann", "POST")["application-id"] for _ in range(3)]
        for app, queue in zip(apps, "abb", strict=True):
            body = {"application-id": app, "queue": queue, "unmanaged-AM": True, "am-container-spec": {}}
            pair.rest("apps?user.name=ann", "POST", body)
        wait_for("all three", lambda: len(pair.apps("states=ACCEPTED")) == 3)
        pair.write_capacity({"root.queues": "b", "root.b.capacity": 100})
        with Session(pair.zookeeper) as session:
            session.set(f"{HADOOP_STORE}/RMAppRoot/{apps[2]}", b"\xff\xff")

        done = pair.heddle("check", "--against", pair.url, "--json", check=False)

        verdict = json.loads(done.stdout)["takeover"]
        assert (done.returncode, verdict["safe"]) == (1, False)
        assert {it["id"]: it["carries_over"] for it in verdict["applications"]} == {it: it == apps[1] for it in apps}
        for cause in ("root.a is not in these files", "it would be killed", "its record cannot be read"):
            assert cause in str(verdict["refusals"])
        assert {"queue": "root.b", "limit": "absolute_capacity", "hadoop": 70, "heddle": 100} in verdict["differences"]

        add_properties(pair.conf / "yarn-site.xml", {"yarn.resourcemanager.store.class": "a.LeveldbRMStateStore"})
        assert "no application would carry over" in pair.heddle("check", "--against", pair.url, check=False).stdout
        refused = pair.heddle("serve", f"--data={tmp_path}", "-Dyarn.resourcemanager.ha.id=rm2", check=False)
        assert refused.returncode == 1 and "taking over would kill them" in refused.stderr
