"""Jobs on a Kerberized cluster with a Kerberized stock HDFS, and the tokens that they bring."""

import json
import re
import time

import pytest

from conftest import reachable
from harness import free_port, run, tools, wait_for
from harness.files import start_kms
from harness.mapreduce import assert_counts_words
from harness.pair import Pair
from harness.realm import HDFS, OWNER, RULES, STRANGER, Realm, SecureHdfs, launch, submit
from harness.spark import SparkJob, assert_succeeds

AGGREGATION = {"yarn.log-aggregation-enable": True}


def secured(cluster, site=None, hdfs=None, server_life="1h"):
    realm = Realm(cluster, server_life)
    realm.secure_cluster(site=AGGREGATION | (site or {}))
    return realm, SecureHdfs(realm, hdfs)


@pytest.fixture(scope="module")
def running(new_cluster):
    cluster = new_cluster()
    realm, hdfs = secured(cluster)
    cluster.start_heddle()
    cluster.start_agent(mb=4096)
    return cluster, realm, hdfs


def private_file(hdfs, name, user):
    hdfs.write(name, f"{user}'s", user, "600")
    return {
        "resource": hdfs.uri(name),
        "type": "FILE",
        "visibility": "PRIVATE",
        "timestamp": hdfs.status(name)["modificationTime"],
    }


def ended(cluster, app):
    return wait_for("the end", lambda: (it := cluster.rest(f"apps/{app}")["app"])["finishedTime"] and it)


def test_spark_and_mapreduce_run_as_two_users_and_each_reads_only_their_own_logs(running):
    cluster, realm, hdfs = running
    realm.act_as(OWNER)
    spark = SparkJob(cluster, hdfs, "sums", "cluster", {"spark.executor.instances": 1})
    assert_succeeds(spark)
    realm.act_as(STRANGER)
    assert_counts_words(cluster, hdfs)

    apps = {OWNER: spark.report(), STRANGER: cluster.apps("applicationTypes=MAPREDUCE")[0]}
    assert (spark.folder / "answer.json").owner() == OWNER and hdfs.status("out/part-r-00000")["owner"] == STRANGER
    for user, app in apps.items():
        cluster.wait_for_aggregation(app["id"])
        assert (
            app["user"]
            == hdfs.status(f"tmp/logs/{user}/bucket-logs-tfile/{app['id'][-4:]}/{app['id']}")["owner"]
            == user
        )
    own, other = apps[STRANGER]["id"], apps[OWNER]["id"]
    assert "MRAppMaster" in cluster.heddle("logs", own).stdout
    assert "MRAppMaster" in cluster.yarn("logs", "-applicationId", own).stdout
    assert "cannot perform operation VIEW_APP" in cluster.heddle("logs", other, check=False).stderr


def test_a_file_is_fetched_with_the_applications_own_token_and_no_other(running):
    cluster, realm, hdfs = running
    file = {"f": private_file(hdfs, "secret", OWNER)}
    command = "cat f ><LOG_DIR>/stdout"
    tries = [(OWNER, [hdfs.token(OWNER)]), (STRANGER, [hdfs.token(STRANGER)])]
    (own, *_), (strangers, *_) = (submit(realm, user, launch(command, tokens, file)) for user, tokens in tries)
    without, *_ = submit(realm, "proxy", launch(command, [], file))

    cluster.wait_for_aggregation(own)
    assert (
        cluster.http(f"/heddle/v1/containers/{own.replace('application', 'container')}_01_000001/logs/stdout")
        == f"{OWNER}'s"
    )
    assert f"Permission denied: user={STRANGER}" in ended(cluster, strangers)["diagnostics"]
    assert "proxy has no HDFS token" in ended(cluster, without)["diagnostics"]


def test_a_token_is_cancelled_after_the_logs_of_the_last_application_that_shares_it(running):
    cluster, realm, hdfs = running
    shared, kept = hdfs.token(OWNER), hdfs.token(OWNER)
    longer, *_ = submit(realm, OWNER, launch("echo; sleep 600", [shared]))
    shorter = [
        submit(realm, OWNER, launch("true", [shared]))[0],
        submit(realm, OWNER, launch("true", [kept]), **{"cancel-tokens-when-complete": False})[0],
    ]
    for app in shorter:
        cluster.wait_for_aggregation(app)
    time.sleep(2)
    assert hdfs.takes(shared) and hdfs.takes(kept)

    cluster.rest(f"apps/{longer}/state", "PUT", {"state": "KILLED"})
    wait_for("the cancellation", lambda: not hdfs.takes(shared), 30)
    assert cluster.rest(f"apps/{longer}")["app"]["logAggregationStatus"] == "SUCCEEDED" and hdfs.takes(kept)

    for token, why in ((shared, "Renewal request for unknown token"), (hdfs.token(OWNER, "somebody"), "renewer")):
        _, status, reply = submit(realm, OWNER, launch("true", [token]))
        assert status == 400 and "Failed to renew token" in reply and why in reply, reply


def test_heddle_run_uses_the_ticket_and_brings_a_token_for_its_logs(running):
    cluster, realm, _ = running
    realm.act_as(OWNER)
    done = cluster.heddle("run", "--", "sh", "-c", "id -un; grep -c HDFS_DELEGATION_TOKEN $HADOOP_TOKEN_FILE_LOCATION")
    assert done.stdout == f"{OWNER}\n1\n"
    cluster.wait_for_aggregation(re.findall(r"application_\w+", done.stderr)[0])

    realm.act_as(None)
    assert "there is no ticket: run kinit" in cluster.heddle("run", "--", "true", check=False).stderr


def test_a_container_reaches_no_keytab_and_nothing_of_another_users(running):
    cluster, realm, hdfs = running
    file = {"f": private_file(hdfs, "other-secret", STRANGER)}
    app, *_ = submit(realm, STRANGER, launch("echo secret ><LOG_DIR>/stdout; sleep 600", [hdfs.token(STRANGER)], file))
    node = next(cluster.folder.glob("node*"))
    wait_for("its log", lambda: any(node.glob(f"logs/{app}/*/stdout")))
    theirs = [
        *node.glob(f"logs/{app}/*/*"),
        *node.glob(f"disk*/usercache/{STRANGER}/**/*"),
        *node.glob(f"**/{app}.json"),
    ]
    paths = [str(path) for path in (*theirs, realm.keytab("nm")) if path.is_file()]
    assert {"container_tokens", "other-secret", "stdout", f"{app}.json"} <= {path.rpartition("/")[2] for path in paths}

    realm.act_as(OWNER)
    assert (
        cluster.heddle("run", "--", "sh", "-c", 'for f; do test ! -r "$f" || echo "$f"; done', "sh", *paths).stdout
        == ""
    )
    cluster.rest(f"apps/{app}/state", "PUT", {"state": "KILLED"})


@pytest.mark.long_on("stock-resourcemanager")
@pytest.mark.parametrize("half", ["stock-nodemanager", "stock-resourcemanager"])
def test_either_half_may_move_first(new_cluster, half):
    with new_cluster() as cluster:
        realm, hdfs = secured(cluster, {"yarn.admin.acl": "*"})
        if half == "stock-nodemanager":
            cluster.start_heddle()
            cluster.start_nodemanager()
        else:
            cluster.headers.clear()
            cluster.start_resourcemanager()
            cluster.start_agent()
        realm.act_as(OWNER)
        job = SparkJob(cluster, hdfs, "sums", "cluster", {"spark.executor.instances": 1})
        assert_succeeds(job)
        assert job.report()["user"] == OWNER
        if half == "stock-resourcemanager":
            cluster.wait_for_aggregation(job.report()["id"])


@pytest.mark.long
def test_a_job_outlives_its_hdfs_token_and_the_servers_ticket_across_a_failover(tmp_path):
    with Pair(reachable(tmp_path)) as pair:
        lives = {"namenode.delegation.token.renew-interval": 8000, "namenode.delegation.token.max-lifetime": 40_000}
        realm, hdfs = secured(pair, {"yarn.resourcemanager.proxy-user-privileges.enabled": True}, lives, "20s")
        pair.start_both()
        pair.start_agent()
        token, began, finish = hdfs.token(OWNER), time.monotonic(), pair.open_folder("job") / "finish"
        command = f"until test -e {finish}; do sleep 0.2; done; echo done ><LOG_DIR>/stdout"
        app, *_ = submit(realm, OWNER, launch(command, [token], {"f": private_file(hdfs, "f", OWNER)}))
        reply = realm.curl(OWNER, f"{pair.url}/ws/v1/cluster/delegation-token", "--json", '{"renewer": "yarn"}')[1]

        def after(seconds):
            time.sleep(max(0, began + seconds - time.monotonic()))

        after(12)
        pair.servers["rm1"].crash()
        pair.leader(("rm2",))
        after(32)
        assert hdfs.takes(token), "four times its own life has passed"
        after(65)
        assert not hdfs.takes(token), "its last day has passed, and three lives of the server's ticket"
        report = pair.rest(f"apps/{app}")["app"]
        assert report["state"] == "ACCEPTED" and "token" not in report["diagnostics"].lower(), report

        finish.touch()
        pair.wait_for_aggregation(app)
        realm.act_as(OWNER)
        assert pair.heddle("logs", app, "-log_files", "stdout", "-raw").stdout == "done\n"
        header = f"X-Hadoop-Delegation-Token: {json.loads(reply)['token']}"
        assert OWNER in realm.curl(None, f"{pair.url}/ws/v1/cluster/userinfo", "-H", header)[1]
        assert re.search(r'heddle_token_renewals_total{result="ok"} [1-9]', pair.http("/metrics"))


@pytest.mark.long
def test_a_renewal_that_fails_shows_in_diagnostics_and_metrics(new_cluster):
    with new_cluster() as cluster:
        realm, hdfs = secured(cluster, hdfs={"namenode.delegation.token.renew-interval": 4000})
        cluster.start_heddle()
        app, *_ = submit(realm, OWNER, launch("true", [hdfs.token(OWNER)]))
        next(daemon for daemon in cluster.daemons if daemon.log.stem == "namenode").stop()
        wait_for("the fault", lambda: "could not be renewed" in cluster.rest(f"apps/{app}")["app"]["diagnostics"], 30)
        assert "heddle_token_failing_apps 1" in cluster.http("/metrics")


@pytest.mark.long
def test_tokens_of_the_key_server_and_the_timeline_server_are_renewed_and_used(new_cluster):
    with new_cluster() as cluster:
        realm, timeline = Realm(cluster), f"127.0.0.1:{free_port()}"
        spnego = {
            "type": "kerberos",
            "kerberos.principal": "*",
            "kerberos.keytab": realm.keytab("HTTP"),
            "kerberos.name.rules": RULES,
        }
        own = {
            "enabled": True,
            "webapp.address": timeline,
            "address": f"127.0.0.1:{free_port()}",
            "principal": HDFS,
            "keytab": realm.keytab(HDFS),
        }
        own |= {
            "store-class": "org.apache.hadoop.yarn.server.timeline.MemoryTimelineStore",
            "delegation.token.renew-interval": 5000,
        }
        own |= {f"http-authentication.{key}": value for key, value in spnego.items()}
        site = {f"yarn.timeline-service.{key}": value for key, value in own.items()} | {
            "yarn.system-metrics-publisher.enabled": True
        }
        realm.secure_cluster(site=AGGREGATION | site | {"yarn.nodemanager.remote-app-log-dir": "/zone"})
        kms, port = start_kms(
            cluster,
            {
                f"authentication.{key}": value
                for key, value in (spnego | {"delegation-token.renew-interval.sec": 5}).items()
            }
            | {"proxyuser.yarn.users": "*", "proxyuser.yarn.hosts": "*"},
        )
        main = "org.apache.hadoop.yarn.server.applicationhistoryservice.ApplicationHistoryServer"
        history = cluster.start("timeline", tools.java(main, cluster.conf, tools.hadoop_classpath()))
        provider, keys, entities = (
            f"kms://http@127.0.0.1:{port}/kms",
            f"http://127.0.0.1:{port}/kms/v1/",
            f"http://{timeline}/ws/v1/timeline/",
        )
        hdfs = SecureHdfs(realm, more_core={"hadoop.security.key.provider.path": provider})
        kms.wait_for("a key", lambda: realm.curl(HDFS, keys + "keys", "--json", '{"name": "k"}')[0] == 201, 60)
        history.wait_for("the timeline server", lambda: realm.curl(OWNER, entities)[0] == 200, 60)
        hdfs.make_folder("zone", "1777")
        hdfs.call("zone", "op=SETOWNER&owner=yarn&group=hadoop", "-XPUT")
        run([*hdfs.java("tools.CryptoAdmin"), "-createZone", "-keyName", "k", "-path", "/zone"], realm.ticket(HDFS))
        cluster.start_heddle()
        cluster.start_agent()

        realm.act_as(OWNER)
        done = cluster.heddle("run", "--", "sh", "-c", "sleep 12; echo sealed")
        app = re.findall(r"application_\w+", done.stderr)[0]
        cluster.wait_for_aggregation(app, 30)
        assert cluster.heddle("logs", app, "-log_files", "stdout", "-raw").stdout == "sealed\n"
        wait_for("its entity", lambda: realm.curl("rm/localhost", f"{entities}YARN_APPLICATION/{app}")[0] == 200, 30)

        token = json.loads(realm.curl(OWNER, entities + "?op=GETDELEGATIONTOKEN&renewer=yarn")[1])["Token"]["urlString"]
        app, *_ = submit(realm, OWNER, launch("sleep 600", [token, hdfs.token(OWNER)]))
        time.sleep(12)
        assert realm.curl(None, f"{entities}?delegation={token}")[0] == 200
        assert "heddle_token_failing_apps 0" in cluster.http("/metrics")
