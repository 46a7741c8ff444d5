"""Flink, Tez and DistributedShell, on an agent that learns of Java and Hadoop only from hadoop-env.sh."""

import os
import signal

import pytest

from harness import tools
from harness.files import Hdfs
from harness.flink import start_flink
from harness.process import run, wait_for

pytestmark = pytest.mark.long
JVM = " ".join([*tools.LIGHT_JVM, *tools.OPEN_JDK])


@pytest.fixture(scope="module")
def running(new_cluster):
    cluster = new_cluster(site={"yarn.nodemanager.aux-services": "mapreduce_shuffle"})
    cluster.install_hadoop()
    cluster.start_heddle()
    hdfs = Hdfs(cluster)
    cluster.start_agent(mb=4096)
    return cluster, hdfs


def ended(cluster, kind):
    (app,) = wait_for("the end", lambda: cluster.apps(f"applicationTypes={kind}&states=FINISHED,FAILED"), 240)
    assert app["finalStatus"] == "SUCCEEDED", app["diagnostics"]
    return app["id"]


def test_flink_finishes_after_its_jobmanager_is_killed(running):
    cluster, _ = running
    folder = start_flink(cluster, "BATCH")
    first = (folder / "manager").read_text()

    os.kill(int(first), signal.SIGKILL)

    wait_for("a second JobManager", lambda: (folder / "manager").read_text() not in ("", first))
    (folder / "go").touch()
    app = ended(cluster, "Apache%20Flink")
    assert (folder / "answer").read_text() == "500500"
    assert len(cluster.rest(f"apps/{app}/appattempts")["appAttempts"]["appAttempt"]) == 2


def test_tez_orders_words_by_count(running):
    cluster, hdfs = running
    hdfs.write("words", "b a c b c c")
    jars = f"{tools.installed('frameworks/lib')}/*"
    settings = {
        "ignore.lib.uris": "true",
        "use.cluster.hadoop-libs": "true",
        "cluster.additional.classpath.prefix": f"$HADOOP_COMMON_HOME/share/hadoop/common/*:{jars}",
        "am.tez-ui.webservice.enable": "false",
        "runtime.io.sort.mb": 10,
        "runtime.optimize.local.fetch": "false",
        **{f"{role}.launch.cmd-opts": f"{JVM} -Xmx400m" for role in ("am", "task")},
        **{f"{role}.launch.cluster-default.cmd-opts": "-server" for role in ("am", "task")},
    }
    java = tools.java("org.apache.tez.examples.OrderedWordCount", cluster.conf, tools.hadoop_classpath(), jars)

    run([*java, *(f"-Dtez.{key}={value}" for key, value in settings.items()), "/words", "/ordered"], cluster.env)

    assert hdfs.read("ordered/part-v002-o000-r-00000") == "a\t1\nb\t2\nc\t3\n"
    ended(cluster, "TEZ")


def test_distributed_shell_has_a_failing_command_retried_in_its_container(running):
    cluster, _ = running
    jar = next(tools.installed("frameworks/lib").glob("*distributedshell*"))
    folder = cluster.open_folder("shell")
    (folder / "job.sh").write_text(f"echo $CONTAINER_ID >>{folder}/tries; [ $(wc -l <{folder}/tries) = 3 ]")
    main = "org.apache.hadoop.yarn.applications.distributedshell.Client"
    options = f"-jar {jar} -shell_script {folder}/job.sh -master_memory 512 -container_retry_policy 1"

    java = tools.java(main, cluster.conf, tools.hadoop_classpath(), jar)
    run([*java, *options.split(), "-container_max_retries", "2"], cluster.env)

    tries = (folder / "tries").read_text().split()
    assert tries == tries[:1] * 3
    ended(cluster, "YARN")
