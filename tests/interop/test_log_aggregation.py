"""Each side reads the logs that the other has aggregated, on a stock HDFS."""

import hashlib
import re
import subprocess
import urllib.request

import pytest

from harness import tools
from harness.cluster import DIRECT
from harness.files import Hdfs, start_kms
from harness.process import run

CONTROLLERS = "org.apache.hadoop.yarn.logaggregation.filecontroller"
ON = {"yarn.log-aggregation-enable": True}
GZ = {"yarn.nodemanager.log-aggregation.compression-type": "gz"}
INDEXED = {
    "yarn.log-aggregation.file-formats": "IFile",
    "yarn.log-aggregation.file-controller.IFile.class": f"{CONTROLLERS}.ifile.LogAggregationIndexedFileController",
}
FORMATS = {"tfile": {}, "tfile-gz": GZ, "ifile": INDEXED, "ifile-gz": INDEXED | GZ}
LINES = "".join(f"{number}\n" for number in range(1, 50_001))


@pytest.fixture(params=FORMATS)
def aggregating(request, new_cluster):
    with new_cluster(site=ON | FORMATS[request.param]) as cluster:
        yield cluster, Hdfs(cluster), cluster.start_heddle()


def aggregated(cluster, node, script, seconds=120):
    """Runs a job, and stops its node once the logs are uploaded."""
    app = cluster.submit_command(script)
    cluster.wait_for_aggregation(app, seconds)
    peak = node.resident_mb(at_most=True)
    node.stop()
    return app, peak


@pytest.mark.long_on("tfile", "ifile")
def test_each_reads_what_the_other_wrote(aggregating):
    cluster, hdfs, _ = aggregating
    script = "seq 50000 ><LOG_DIR>/stdout; echo é ><LOG_DIR>/stderr"
    apps = [aggregated(cluster, start(), script)[0] for start in (cluster.start_agent, cluster.start_nodemanager)]

    stock = cluster.yarn("logs", "-applicationId", apps[0], "-appOwner", "ann").stdout
    assert f"LogLength:{len(LINES)}\nLogContents:\n{LINES}" in stock and "LogType:stderr" in stock
    for app in apps:
        assert cluster.heddle("logs", app, "-log_files", "stdout,stderr", "-raw").stdout == f"é\n{LINES}"

    suffix = "ifile" if "yarn.log-aggregation.file-formats" in cluster.site else "tfile"
    folders = [hdfs.status(f"tmp/logs/ann/bucket-logs-{suffix}/{app[-4:]}/{app}") for app in apps]
    assert [(folder["owner"], folder["permission"]) for folder in folders] == [("ann", "770")] * 2


@pytest.mark.long
@pytest.mark.parametrize("aggregating", ["tfile", "ifile"], indirect=True)
def test_a_log_of_two_gibibytes_goes_up_and_comes_back_in_bounded_memory(aggregating):
    cluster, _, server = aggregating
    size, line = (2 << 30) + 4096, b"0123456789abcde\n"
    script = f"yes {line.decode().strip()} | head -c {size} ><LOG_DIR>/stdout"
    app, agent_peak = aggregated(cluster, cluster.start_agent(), script, seconds=900)

    command = ["/usr/bin/time", "-f%M", tools.binary(), "logs", app, "-log_files", "stdout", "-raw"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as reader:
        digest, report = hashlib.file_digest(reader.stdout, "sha1"), reader.stderr.read()

    expected = hashlib.sha1()
    for _ in range(size // 4096):
        expected.update(line * (4096 // len(line)))
    assert (reader.returncode, digest.hexdigest()) == (0, expected.hexdigest()), report
    peaks = agent_peak, server.resident_mb(at_most=True), int(re.findall(rb"\d+", report)[-1]) / 1024
    print("The most resident MiB of the agent, the server and the command:", peaks)
    assert max(peaks) < 300


@pytest.mark.long
def test_a_resource_and_the_logs_may_be_in_an_encryption_zone(new_cluster):
    cluster = new_cluster(site=ON | {"yarn.nodemanager.remote-app-log-dir": "/zone"})
    kms, port = start_kms(cluster)
    hdfs = Hdfs(cluster, {"hadoop.security.key.provider.path": f"kms://http@127.0.0.1:{port}/kms"})
    url, kind = f"http://127.0.0.1:{port}/kms/v1/keys?user.name=root", {"Content-Type": "application/json"}
    kms.wait_for("a key", lambda: DIRECT.open(urllib.request.Request(url, b'{"name": "k"}', kind), timeout=60), 30)
    hdfs.make_folder("zone", "1777")
    run([*hdfs.java("tools.CryptoAdmin"), "-createZone", "-keyName", "k", "-path", "/zone"], cluster.env)
    hdfs.write("zone/numbers", LINES)
    cluster.start_heddle()
    cluster.start_agent()
    resource = {"resource": hdfs.uri("zone/numbers"), "type": "FILE", "visibility": "PRIVATE"}

    app = cluster.submit_command(
        "cat f ><LOG_DIR>/stdout", {"f": resource | {"timestamp": hdfs.status("zone/numbers")["modificationTime"]}}
    )

    cluster.wait_for_aggregation(app, 30)
    assert LINES in cluster.yarn("logs", "-applicationId", app, "-appOwner", "ann").stdout
    assert cluster.heddle("logs", app, "-log_files", "stdout", "-raw").stdout == LINES
    assert hdfs.status("zone/numbers")["encBit"]
