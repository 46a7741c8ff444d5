"""Faults of the machine that take root or a tool to bring about: a full disk, and a step of the wall clock."""

import contextlib
import json
import os
import time
import urllib.error
from pathlib import Path

import pytest

from harness import Cluster, tools
from harness.process import run, wait_for


@pytest.fixture
def on_a_small_disk(tmp_path):
    assert os.geteuid() == 0, "this test needs root"
    data = tmp_path / "data"
    data.mkdir()
    run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", data])
    try:
        with Cluster(tmp_path) as cluster:
            yield cluster
    finally:
        run(["umount", data])


def fill(path):
    with contextlib.suppress(OSError), path.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))


def test_on_a_full_disk_submissions_are_refused_and_every_job_can_still_be_killed(on_a_small_disk):
    cluster, apps = on_a_small_disk, []
    server = cluster.start_heddle()
    filler = cluster.folder / "data/filler"

    def submit():
        apps.append(json.loads(cluster.http("/heddle/v1/submissions", "POST", {"name": "x" * 30_000}))["app"])

    wait_for("the server", lambda: cluster.http("/readyz"))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        for _ in range(1000):
            fill(filler)
            submit()
    assert refusal.value.code == 503 and b"disk is full" in refusal.value.read()
    assert "heddle_store_healthy 0" in cluster.http("/metrics")
    for app in apps:
        fill(filler)
        cluster.heddle("application", "-kill", app)

    filler.unlink()
    wait_for("submissions to be taken again", lambda: cluster.http("/readyz"))
    submit()
    server.crash()
    cluster.start_heddle()
    assert [app["state"] for app in cluster.apps()] == ["KILLED"] * (len(apps) - 1) + ["ACCEPTED"]


@pytest.mark.parametrize("hours", [2, -2])
def test_after_a_step_of_the_wall_clock_jobs_start_keep_their_lifetime_and_show_the_new_time(new_cluster, hours):
    cluster = new_cluster()
    step = cluster.folder / "step"
    step.write_text("+0")
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    faked = {"FAKETIME_TIMESTAMP_FILE": str(step), "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    node = [
        "-Dmapreduce.shuffle.port=0",
        "-Dyarn.nodemanager.webapp.address=127.0.0.1:0",
        "-Dyarn.nodemanager.disk-health-checker.enable=false",
    ]
    command = [str(tools.binary()), "serve", "--agent", "--data", str(cluster.folder / "data"), *node]
    server = cluster.start("heddle", command, {"LD_PRELOAD": str(library), **faked})
    server.wait_for("the agent", lambda: "agent registered" in server.output())
    cluster.http("/heddle/v1/submissions", "POST", {"lifetimeSeconds": 3600})

    step.write_text(f"{hours:+}h")
    assert cluster.heddle("run", "--quiet", "--", "echo", "ran").stdout == "ran\n"
    waiting, ran = cluster.apps()
    assert abs(ran["startedTime"] / 1000 - time.time() - hours * 3600) < 600
    assert 0 <= ran["elapsedTime"] < 600_000

    def seconds_left():
        return cluster.rest(f"apps/{waiting['id']}/timeouts/LIFETIME")["timeout"]["remainingTimeInSeconds"]

    wait_for("the lifetime to follow the step", lambda: 3000 < seconds_left() <= 3600)
