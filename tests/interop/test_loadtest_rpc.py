"""The load tester speaks Hadoop RPC to Heddle and to a stock ResourceManager, on the configuration that it writes."""

import json

import pytest

from harness import Cluster, run, tools


@pytest.mark.parametrize("scheduler", ["capacity", "fair"])
@pytest.mark.parametrize("start", [Cluster.start_heddle, Cluster.start_resourcemanager], ids=["heddle", "hadoop"])
def test_containers_churn_and_the_servers_books_agree(cluster, start, scheduler):
    flags = ["--nodes=20", "--node-mb=8192", "--queues=2x2", "--apps=4", "--pending=20", "--duration=3s"]
    flags += ["--heartbeat-interval=100ms", "--allocate-interval=100ms", "--container-lifetime=300ms"]
    tester = cluster.prepare_load_test(scheduler, *flags)
    start(cluster)

    report = json.loads(run(tester).stdout)

    room = 20 * 4
    assert report["passed"] and report["allocations"] > room, report
    assert [queue["allocations"] > 0 for queue in report["queues"]] == [True] * 4
    assert report["agreement"]["scheduler"]["figures"] == 8
    assert [app["finalStatus"] for app in cluster.apps()] == ["SUCCEEDED"] * 4


def test_compare_drives_both_servers_and_an_echo_and_gives_the_ratio_of_their_costs():
    flags = ["--workload=idle", "--nodes=20", "--apps=2", "--queues=2", "--warm-up=0s", "--duration=1s", "--windows=1"]
    flags += ["--hadoop-mode=synchronous", "--json"]

    both = json.loads(run([tools.binary("heddle-loadtest"), "compare", *flags]).stdout)

    hadoop, heddle = (both[name]["server"][both["measure"]] for name in ("hadoop", "heddle"))
    assert both["hadoop"]["passed"] and both["heddle"]["passed"], both
    assert both["passed"] and both["measure"] == "heartbeats_per_cpu_second", both
    assert both["ratio"] == pytest.approx(heddle / hadoop)
    assert both["echo"]["ratio"] == pytest.approx(heddle / both["echo"]["messages_per_cpu_second"])


@pytest.mark.long
def test_on_an_ordinary_day_both_do_the_same_work_and_the_ratio_is_that_of_their_processor_time():
    flags = ["--workload=ordinary", "--nodes=40", "--apps=12", "--queues=2x2", "--warm-up=5s", "--duration=15s"]

    done = run([tools.binary("heddle-loadtest"), "compare", *flags, "--windows=1", "--json"], check=False)

    both = json.loads(done.stdout)
    hadoop, heddle = (both[name]["server"]["cpu_seconds"] for name in ("hadoop", "heddle"))
    assert both["hadoop"]["passed"] and both["heddle"]["passed"], both
    assert both["hadoop"]["scrapes"] == both["heddle"]["scrapes"] == 1
    assert both["ratio"] == pytest.approx(hadoop / heddle)
    assert both["echo"]["limit"] == pytest.approx(hadoop / both["echo"]["cpu_seconds"])
    assert 0 < both["hadoop"]["live_heap_mib"] < both["hadoop"]["server"]["resident_mib"]
    # Whether a server keeps up depends on the machine, and the verdict must follow it.
    assert both["passed"] == (both["shortfalls"] == []) == (done.returncode == 0)
