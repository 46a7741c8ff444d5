"""The history, against the load tester's own count, real processes and Debian's PostgreSQL."""

import csv
import io
import json
import re
import sqlite3
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor

import pytest

from conftest import reachable
from harness import Cluster, run, tools, wait_for
from harness.pair import Pair
from harness.postgres import PASSWORD, Postgres

LOAD = (
    "--nodes=40 --apps=8 --queues=2x2 --pending=20 --heartbeat-interval=100ms --allocate-interval=50ms "
    "--container-lifetime=20s --call-timeout=1s --warm-up=1s --duration=50s"
)
QUICK = {"yarn.nodemanager.resource-monitor.interval-ms": 200, "yarn.scheduler.minimum-allocation-mb": 128}
TWO_QUEUES = {"root.queues": "a,b", "root.a.capacity": 50, "root.b.capacity": 50, "root.acl_administer_queue": " "}


def ask(cluster, *arguments):
    return json.loads(cluster.heddle(*arguments, "--json").stdout)


def run_job(cluster, *arguments):
    return re.search(r"application_\w+", cluster.heddle("run", *arguments).stderr)[0]


def shut_down(server):
    server.terminate()


def holding(mb):
    return ["--", "/usr/bin/python3", "-Sc", f"import time; held = b'x' * ({mb} << 20); print('ready'); time.sleep(8)"]


def assert_agrees_with_the_tester(cluster, tester, crash):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, tester, check=False)
        for turn in range(3):
            time.sleep(12)
            crash(turn)
        done = running.result()
    assert done.returncode == 0, done.stdout + done.stderr
    counted, usage = json.loads(done.stdout)["mb_seconds"], ask(cluster, "usage", "--by", "user")
    allocated = sum(row["allocatedMbSeconds"] for row in usage["rows"])
    print(f"the history has {allocated / counted:.2%} of the tester's count")

    assert allocated == pytest.approx(counted, rel=0.01)
    assert [(row["apps"], row["usedMbSeconds"], row["peakMb"]) for row in usage["rows"]] == [(1, None, None)] * 8
    assert len(usage["gaps"]) == 3


@pytest.mark.long
def test_usage_agrees_with_the_tester_after_crashes_on_sqlite(cluster):
    tester = cluster.prepare_load_test("capacity", *LOAD.split(), "--patience=30s")
    servers = [cluster.start_heddle()]

    def crash(_):
        servers[-1].crash()
        servers.append(cluster.start_heddle())

    assert_agrees_with_the_tester(cluster, tester, crash)


@pytest.mark.long
def test_usage_agrees_with_the_tester_across_failovers_on_postgresql(tmp_path):
    with Pair(reachable(tmp_path)) as pair:
        tester, postgres = pair.prepare_load_test("capacity", *LOAD.split()), Postgres(pair)
        pair.start_both(*postgres.flags)

        def crash(_):
            leader = pair.leader()
            pair.servers[leader].crash()
            pair.leader(("rm2" if leader == "rm1" else "rm1",))
            pair.start_server(leader, *postgres.flags)

        assert_agrees_with_the_tester(pair, tester, crash)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_jobs_are_measured_sized_found_and_replayed_after_the_server_has_forgotten_them(new_cluster, database):
    prices = {"heddle.history.price.gib-hour": 3600, "yarn.resourcemanager.max-completed-applications": 1}
    cluster = new_cluster(site=QUICK | prices)
    flags = Postgres(cluster).flags if database == "postgresql" else []
    server = cluster.start_heddle(*flags)
    cluster.start_agent()
    with ThreadPoolExecutor(3) as pool:
        jobs = [("=etl 2024-05-01", 2048, 300), ("=etl 2024-05-02", 2048, 400), ("tight", 512, 470)]
        first, *_ = pool.map(lambda it: run_job(cluster, f"--name={it[0]}", f"--mb={it[1]}", *holding(it[2])), jobs)

    rows = {row["name"]: row for row in ask(cluster, "usage", "--since", "1h", "--by", "name")["rows"]}
    for name, asked, held in jobs:
        row = rows[name]
        print(name, held, row["peakMb"], row["usedMbSeconds"] / row["measuredMbSeconds"] * asked)
        assert row["peakMb"] == pytest.approx(held, rel=0.1)
        assert row["usedMbSeconds"] / row["measuredMbSeconds"] * asked == pytest.approx(held, rel=0.1)
        assert row["cost"] == pytest.approx(row["allocatedMbSeconds"] / 1024, abs=0.01)
    sheet = csv.DictReader(io.StringIO(cluster.heddle("usage", "--by", "name,day", "--csv").stdout))
    assert {row["name"] for row in sheet} == {"'=etl 2024-05-01", "'=etl 2024-05-02", "tight"}
    (etl,) = ask(cluster, "waste")["rows"]
    assert (etl["name"], etl["runs"], etl["nearLimit"], etl["settings"]) == ("=etl #", 2, False, ["--mb=512"])
    assert [row["name"] for row in ask(cluster, "waste", "--min-runs", "1")["rows"] if row["nearLimit"]] == ["tight"]

    as_run, resized = (ask(cluster, "simulate", "--since", "1h", *more) for more in ([], ["--suggested-sizes"]))
    assert (as_run["apps"], as_run["containers"], as_run["runs"][0]["all"]["finishedApps"]) == (3, 3, 3)
    assert resized["runs"][0]["memoryUtilisation"] < as_run["runs"][0]["memoryUtilisation"] / 2
    assert any("suggested sizes" in it for it in resized["estimates"])
    run_job(cluster, *etl["settings"], *holding(400))

    shut_down(server)
    cluster.start_heddle(*flags)
    assert first not in [app["id"] for app in cluster.apps()]
    assert "=etl 2024-05-01" in cluster.heddle("application", "-status", first).stdout
    assert "ended as FINISHED" in cluster.heddle("explain", first).stdout
    assert "ready" in cluster.heddle("logs", "-applicationId", first).stdout
    assert "--mb=384" in cluster.http(f"/cluster/app/{first}")
    assert json.loads(cluster.http("/heddle/v1/queues/root/history?since=1h"))["points"]
    assert ask(cluster, "usage")["gaps"] == []
    if database == "sqlite":
        assert "SUCCEEDED" in cluster.yarn("application", "-status", first).stdout


def test_an_absent_database_delays_nothing_and_loses_nothing(tmp_path):
    with Cluster(reachable(tmp_path)) as cluster:
        postgres = Postgres(cluster)
        postgres.stop()
        server = cluster.start_heddle(*postgres.flags)
        cluster.start_agent()
        for _ in range(2):
            run_job(cluster, "--name", "it's; $1 \\ ü", "--", "true")
            refused = cluster.heddle("usage", check=False)
            assert refused.returncode == 1 and "PostgreSQL" in refused.stderr
            assert "\nheddle_history_healthy 0\n" in cluster.http("/metrics")
            assert "The history cannot be read" in cluster.http("/cluster")
            postgres.start()
            wait_for("the writer", lambda: "\nheddle_history_healthy 1\n" in cluster.http("/metrics"))
            postgres.stop()
        postgres.start()

        assert [(row["name"], row["apps"]) for row in ask(cluster, "usage", "--by", "name")["rows"]] == [
            ("it's; $1 \\ ü", 2)
        ]
        assert PASSWORD not in server.output()


def test_over_tls_the_database_must_show_a_trusted_certificate_for_its_own_name(tmp_path):
    with Cluster(reachable(tmp_path)) as cluster:
        postgres = Postgres(cluster)
        url = postgres.url.replace("127.0.0.1", "localhost") + "?sslmode=require"

        def usage(*flags):
            server = cluster.start_heddle(*postgres.flags, f"-Dheddle.history.url={url}", *flags)
            done = cluster.heddle("usage", check=False)
            shut_down(server)
            return done

        assert "does not support TLS" in usage().stderr
        foreign = postgres.offer_tls("elsewhere")
        assert "not valid for name" in usage(f"-Dheddle.history.ca-file={foreign}").stderr
        own = postgres.offer_tls("localhost")
        assert "UnknownIssuer" in usage().stderr
        assert usage(f"-Dheddle.history.ca-file={own}").returncode == 0


def test_the_manuals_query_runs_on_both_databases_and_its_tables_are_the_real_ones(tmp_path):
    page = (tools.REPOSITORY / "docs/history.md").read_text()
    (sql,) = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    with Cluster(reachable(tmp_path)) as cluster:
        postgres = Postgres(cluster)
        for flags in (postgres.flags, []):
            server = cluster.start_heddle(*flags)
            cluster.submit_command("true")
            cluster.heddle("usage")
            server.stop()
        own = sqlite3.connect(cluster.folder / "data/history/history.db")

        assert postgres.query(sql).startswith("ann|") and own.execute(sql).fetchone()[0] == "ann"
        columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        assert [name for pair in own.execute(columns) for name in pair if f"`{name}`" not in page] == []


def test_with_acls_people_see_their_own_use_and_that_of_their_queues(new_cluster):
    acls = {"yarn.acl.enable": True, "yarn.admin.acl": "root", "yarn.resourcemanager.max-completed-applications": 1}
    cluster = new_cluster(site=acls, capacity=TWO_QUEUES | {"root.b.acl_administer_queue": "lead"})
    server, apps = cluster.start_heddle(), {}
    for user, queue in (("ann", "a"), ("bob", "b"), ("cy", "a")):
        apps[user] = cluster.rest(f"apps/new-application?user.name={user}", "POST")["application-id"]
        body = {"application-id": apps[user], "queue": queue, "unmanaged-AM": True, "am-container-spec": {}}
        cluster.rest(f"apps?user.name={user}", "POST", body)
        cluster.heddle("application", "-kill", apps[user])
    shut_down(server)
    cluster.start_heddle()

    def seen_by(user):
        return sorted(
            row["user"] for row in json.loads(cluster.http(f"/heddle/v1/usage?by=user&user.name={user}"))["rows"]
        )

    assert [seen_by(user) for user in ("ann", "lead", "eve", "root")] == [["ann"], ["bob"], [], ["ann", "bob", "cy"]]
    for path in (f"/heddle/v1/apps/{apps['ann']}/history", f"/heddle/v1/apps/{apps['ann']}/explain"):
        assert cluster.http(f"{path}?user.name=ann")
        with pytest.raises(urllib.error.HTTPError, match="403"):
            cluster.http(f"{path}?user.name=bob")


def test_queue_changes_are_listed_compared_and_rolled_back(new_cluster):
    cluster = new_cluster(capacity=TWO_QUEUES)
    server, key = cluster.start_heddle(), "yarn.scheduler.capacity.root.a.maximum-capacity"
    for user, value in (("ann", 60), ("bob", 70)):
        update = {"queue-name": "root.a", "params": {"entry": [{"key": "maximum-capacity", "value": value}]}}
        cluster.http(f"/ws/v1/cluster/scheduler-conf?user.name={user}", "PUT", {"update-queue": [update]})
    shut_down(server)
    cluster.start_heddle()

    versions = ask(cluster, "rmadmin", "-listConfVersions")
    assert [(it["version"], it["user"]) for it in versions] == [(3, "bob"), (2, "ann"), (1, None)]
    assert versions[0]["diff"] == f"-{key}=60\n+{key}=70\n"
    assert cluster.heddle("rmadmin", "-diffConfVersions", "1").stdout == f"+{key}=70\n"
    cluster.heddle("rmadmin", "-rollbackConf", "2")
    assert [(it["key"], it["value"]) for it in ask(cluster, "rmadmin", "-listConfChanges")] == [(key, "60")]
    cluster.heddle("rmadmin", "-rollbackConf", "1")
    assert ask(cluster, "rmadmin", "-listConfChanges") == []
    assert "no version 9" in cluster.heddle("rmadmin", "-rollbackConf", "9", check=False).stderr
    for wrong in (["--since", "soon"], ["--until", "2024-13-01"], ["--by", "colour"]):
        assert wrong[1] in cluster.heddle("usage", *wrong, check=False).stderr


def test_the_pages_draw_the_history_and_names_stay_text(new_cluster, browser):
    cluster, name = new_cluster(site=QUICK), "<img src=x onerror=alert(1)>"
    cluster.start_heddle()
    cluster.start_agent()
    app = run_job(cluster, "--name", name, "--", "sleep", "1")
    cluster.heddle("usage")
    page = browser.new_page()

    for path in ("", "?since=30d", "/scheduler?queue=default", f"/app/{app}", "/usage?by=name"):
        page.goto(f"{cluster.url}/cluster{path}")
        assert page.locator(".chart rect.promised").first.bounding_box()["height"] > 0, path
    for path in ("/usage?by=name", "/waste?minRuns=1"):
        page.goto(f"{cluster.url}/cluster{path}")
        assert name in page.inner_text("tbody") and page.locator("main img").count() == 0
