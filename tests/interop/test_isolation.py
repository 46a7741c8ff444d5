"""What an agent that is root does to its containers: cgroups, the monitor, accounts, and clearing up."""

import contextlib
import json
import os
import pwd
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import tools
from harness.cluster import FAIR
from harness.process import run, wait_for

SITE = {
    # Capacity, by default, gives every container one vcore.
    "yarn.resourcemanager.scheduler.class": FAIR,
    "yarn.scheduler.increment-allocation-mb": 64,
    "yarn.scheduler.minimum-allocation-mb": 64,
    "yarn.nodemanager.container-monitor.interval-ms": 1000,
    "yarn.nodemanager.log.retain-seconds": 0,
}
HOLD = "vec($held, {mb} << 20, 8) = 1;"


class Node:
    """A scheduler with one agent."""

    def __init__(self, cluster, cgroups):
        assert os.geteuid() == 0, "these tests need root"
        self.cluster = cluster
        cluster.start_heddle()
        self.agent = cluster.start_agent(mb=2048)
        assert ("isolating containers with cgroups" in self.agent.output()) == cgroups, self.agent.output()
        self.folder = cluster.folder / self.agent.log.stem
        self.port = re.search(r"agent registered node=\S+:(\d+)", self.agent.output())[1]

    def run(self, options, *command):
        return self.cluster.heddle("run", *options.split(), "--", *command, check=False)

    def start(self, options, *command):
        words = [tools.binary(), "run", *options.split(), "--", *command]
        return subprocess.Popen(words, env={**os.environ, **self.cluster.env}, stdout=subprocess.PIPE, text=True)

    def cgroups(self):
        return list(Path("/sys/fs/cgroup").rglob(f"heddle-*-{self.port}"))

    def processes(self):
        """Keepers, and whatever has a container's environment."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                is_keeper = f"\nPPid:\t{self.agent.process.pid}\n" in (process / "status").read_text()
                if is_keeper or f"\0NM_PORT={self.port}\0".encode() in b"\0" + (process / "environ").read_bytes():
                    found.append(process.name)
        return found

    def leftovers(self):
        files = [path for path in self.folder.rglob("*") if path.name.startswith(("application_", "container_"))]
        return [*self.processes(), *self.cgroups(), *files]


@pytest.fixture(scope="module")
def nodes(new_cluster):
    sites = {name: {**SITE, "heddle.agent.cgroups.enabled": name == "cgroup"} for name in ("cgroup", "monitor")}
    made = {name: Node(new_cluster(site=site), name == "cgroup") for name, site in sites.items()}
    yield made
    wait_for("the cgroups to go", lambda: not made["cgroup"].cgroups(), 30)


@pytest.fixture(params=["cgroup", "monitor"])
def node(request, nodes):
    return nodes[request.param]


@pytest.mark.parametrize(("enforcer", "words"), [("cgroup", "limit of its cgroup"), ("monitor", "is running")])
def test_a_container_that_outgrows_its_memory_is_killed(nodes, enforcer, words):
    hog = f"perl -e '{HOLD.format(mb=400)} sleep 60'"
    done = nodes[enforcer].run("--mb 256", "bash", "-c", f"{hog}; sleep 60")
    assert done.returncode == 137
    assert words in done.stderr
    assert re.search(r"[0-9.]+ MB of 256 MB physical memory used", done.stderr)


def test_a_container_that_briefly_doubles_by_forking_is_spared(node):
    # There is a child at nearly every scan, and never the same one twice.
    forks = "for (1..20) { fork or do { select undef, undef, undef, 0.2; exit }; wait }"
    done = node.run("--mb 256", "perl", "-e", HOLD.format(mb=180) + forks)
    assert done.returncode == 0, done.stderr


def test_two_busy_containers_share_a_core_by_their_vcores(nodes):
    node, core = nodes["cgroup"], str(min(os.sched_getaffinity(0)))
    spin = "$| = 1; print qq($$\\n); alarm 60; 1 while 1"
    runs = [node.start(f"--vcores {vcores}", "taskset", "-c", core, "perl", "-e", spin) for vcores in (1, 3)]
    try:
        stats = [Path(f"/proc/{int(run.stdout.readline())}/stat") for run in runs]

        def ticks():
            return [int(stat.read_text().split()[13]) for stat in stats]

        before = ticks()
        wait_for("three seconds of CPU time", lambda: sum(ticks()) - sum(before) > 300)
        small, large = (now - then for now, then in zip(ticks(), before, strict=True))
    finally:
        for each in runs:
            each.send_signal(signal.SIGINT)
            each.communicate()
    assert 2.4 < large / small < 3.6, (small, large)


def test_a_container_is_nobody_with_no_privilege_and_cannot_touch_its_keeper(node):
    keeper = "$(cut -d' ' -f6 /proc/self/stat)"
    script = f"id -un; id -G; grep CapPrm /proc/self/status; grep -o keep-container /proc/{keeper}/cmdline -a"
    done = node.run("", "sh", "-c", f"{script}; kill -0 {keeper} || echo refused")
    assert done.stdout.split() == ["nobody", "65534", "CapPrm:", "0" * 16, "keep-container", "refused"]


def test_no_setting_runs_a_container_as_root(new_cluster):
    key = "yarn.nodemanager.linux-container-executor.nonsecure-mode"
    cluster = new_cluster(site={f"{key}.limit-users": False, "heddle.agent.cgroups.enabled": False})
    node = Node(cluster, cgroups=False)
    for done in (
        node.run("", "id"),
        cluster.heddle("agent", f"-D{key}.limit-users=true", f"-D{key}.local-user=root", check=False),
    ):
        assert done.returncode != 0
        assert "no container runs as root" in done.stderr


def test_the_executors_file_says_whose_containers_run(new_cluster):
    cluster = new_cluster(site={"yarn.nodemanager.linux-container-executor.nonsecure-mode.limit-users": False})
    (cluster.conf / "container-executor.cfg").write_text("banned.users=nobody\nallowed.system.users=games")
    cluster.start_heddle()
    cluster.start_agent()

    def said(user):
        done = run([tools.binary(), "run", "--", "id", "-un"], cluster.env | {"HADOOP_USER_NAME": user}, check=False)
        return done.stdout or done.stderr

    assert said("games") == "games\n"
    assert "banned.users" in said("nobody")
    assert "min.user.id" in said("lp")


@pytest.mark.long_on("monitor")
def test_a_thousand_containers_leave_nothing_behind(node):
    daemon = "setsid sh -c '(trap \"\" TERM; sleep 600 &)'"
    kinds = f"case $((HEDDLE_COPY % 10)) in 1) kill -KILL 0;; 2) {daemon};; 3) {daemon}; kill -KILL $$;; esac"
    done = node.run("-n 1000 --mb 64", "sh", "-c", f"mkdir litter; echo ran; {kinds}")
    assert "200 of 1,000 copies failed" in done.stderr, done.stderr[-2000:]
    # A copy that kills its whole process group may take its last output with it.
    assert done.stdout.count("ran\n") >= 900

    killed = node.start("-n 8 --mb 64", "sh", "-c", f"{daemon}; echo up; sleep 600")
    assert [killed.stdout.readline() for _ in range(8)] == ["up\n"] * 8
    assert len(node.processes()) >= 24
    killed.send_signal(signal.SIGINT)
    killed.communicate()

    with contextlib.suppress(TimeoutError):
        wait_for("the agent to clear up", lambda: not node.leftovers(), 60)
    assert node.leftovers() == []


def localise(cluster, caller, name, file, timestamp, visibility="PRIVATE"):
    """The account `caller` submits, under `name`, an AM that fails with `file` as its last words."""
    curl = ["setpriv", f"--reuid={caller}", "--regid=nogroup", "--clear-groups", "curl", "-s", "--noproxy", "*"]
    apps = f"{cluster.url}/ws/v1/cluster/apps"
    app = json.loads(run([*curl, "-XPOST", f"{apps}/new-application?user.name={name}"]).stdout)["application-id"]
    resource = {"resource": f"file://{file}", "type": "FILE", "visibility": visibility, "timestamp": timestamp}
    container = {
        "commands": {"command": "cat f >&2; exit 1"},
        "local-resources": {"entry": [{"key": "f", "value": resource}]},
    }
    body = {"application-id": app, "max-app-attempts": 1, "resource": {"memory": 1024}, "am-container-spec": container}
    run([*curl, f"{apps}?user.name={name}", "-H", "Content-Type: application/json", "-d", json.dumps(body)])
    wait_for("the application to fail", lambda: cluster.rest(f"apps/{app}/state")["state"] == "FAILED")
    return cluster.rest(f"apps/{app}")["app"]["diagnostics"]


def test_only_its_proved_owner_gets_a_file_out_of_a_closed_folder(new_cluster):
    cluster = new_cluster(site={"heddle.http.trust-user-name": True, "heddle.agent.cgroups.enabled": False})
    Node(cluster, cgroups=False)
    home = cluster.folder / "home"
    home.mkdir(mode=0o700)
    note = home / "note"
    note.write_text("a private note")
    note.chmod(0o644)
    for path in (home, note):
        os.chown(path, pwd.getpwnam("daemon").pw_uid, -1)
    timestamp = note.stat().st_mtime_ns // 1_000_000

    assert "a private note" in localise(cluster, "daemon", "daemon", note, timestamp)

    for refusal in (
        localise(cluster, "bin", "daemon", note, timestamp),
        localise(cluster, "bin", "daemon", note, 1),
        localise(cluster, "bin", "daemon", home / "absent", 1),
        localise(cluster, "bin", "bin", note, timestamp),
        localise(cluster, "daemon", "daemon", note, timestamp, "PUBLIC"),
    ):
        assert "Permission denied" in refusal
        assert "a private note" not in refusal
        assert str(timestamp) not in refusal


def test_a_job_that_fills_the_agents_disk_is_ended_and_the_node_works_on(new_cluster):
    cluster = new_cluster(site={"heddle.agent.cgroups.enabled": False, "heddle.agent.disk-pause-ms": 1000})
    cluster.start_heddle()
    disk = cluster.open_folder(f"node{len(cluster.daemons)}")
    run(["mount", "-t", "tmpfs", "-o", "size=40m,mode=755", "tmpfs", disk])
    try:
        cluster.start_agent()
        gate = cluster.open_folder("gates") / "go"
        waits = f"echo up; until [ -e {gate} ]; do sleep 0.1; done; exit 7"
        bystander = cluster.start("bystander", [str(tools.binary()), "run", "--", "sh", "-c", waits])
        bystander.wait_for("the command to start", lambda: "up\n" in bystander.output())

        for flood in ("yes >file", "yes >$LOG_DIRS/flood"):
            done = cluster.heddle("run", "--", "sh", "-c", f"{flood}; sleep 600", check=False)
            assert done.returncode == 125
            assert "killed for filling the disk" in done.stderr
            assert cluster.heddle("run", "--", "echo", "next").stdout == "next\n"

        run(["sh", "-c", f"yes >{disk}/other"], check=False)
        gate.touch()
        assert bystander.process.wait(timeout=60) == 7
    finally:
        run(["umount", "--lazy", disk])
