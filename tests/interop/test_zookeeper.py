"""What a leader outlasts of ZooKeeper and the network to it, and what it keeps there."""

import contextlib
import signal
import threading
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor

import pytest

from conftest import reachable
from harness import wait_for
from harness.pair import LOCK, STORE, Pair
from harness.zookeeper import Session

LABELS = {"yarn.node-labels.enabled": True}


@pytest.fixture
def pair(request, tmp_path):
    with Pair(reachable(tmp_path), **getattr(request, "param", {})) as made:
        yield made


def job_of(size):
    return {"am": {"size": {"mb": 1024, "vcores": 1}, "command": "x" * size}}


def assert_led_throughout(pair, name="rm1"):
    log = pair.servers[name].output()
    assert log.count("won the election") == 1 and "becoming a standby" not in log, log[-4000:]
    assert pair.leader() == name


def hand_over(pair, *flags):
    """Stops rm1, and has rm2 lead from what is stored."""
    pair.servers["rm1"].terminate()
    if "rm2" not in pair.servers:
        pair.start_server("rm2", *flags)
    pair.leader(("rm2",))


def stored_apps(pair):
    """Less those whose submission was undone."""
    return {app["id"] for app in pair.apps() if app["state"] == "ACCEPTED"}


class Submitter:
    """Submits all the while, and notes the answers."""

    def __init__(self, pair):
        self.pair, self.taken, self.refusals = pair, set(), []
        self.is_done = threading.Event()

    def run(self):
        while not self.is_done.wait(0.1):
            try:
                self.taken.add(self.pair.submit(job_of(10)))
            except urllib.error.HTTPError as refusal:
                self.refusals.append(refusal.read())

    def wait_for_more(self):
        before = len(self.taken)
        wait_for("submissions to be taken", lambda: len(self.taken) > before + 2, 60)


@contextlib.contextmanager
def submitting(pair):
    submitter = Submitter(pair)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(submitter.run)
        try:
            yield submitter
        finally:
            submitter.is_done.set()
            running.result()


# In both, ZooKeeper takes longer than a lease to notice that its own leader hangs.
ENSEMBLES = {"quick": {"session_ms": 7000, "tick_ms": 1000}, "defaults": {"session_ms": 10_000, "tick_ms": 2000}}


@pytest.mark.long_on("defaults")
@pytest.mark.parametrize("timing", ENSEMBLES)
def test_the_leader_stays_while_each_of_three_zookeepers_is_reset_hung_and_restarted(tmp_path, timing):
    with Pair(reachable(tmp_path), zookeepers=3, **ENSEMBLES[timing]) as pair:
        pair.start_both()
        pair.leader()
        with submitting(pair) as submitter:
            resets = 0
            for ours, theirs in zip(*pair.routes.values(), strict=True):
                submitter.wait_for_more()
                resets += ours.reset() + theirs.reset()
            submitter.wait_for_more()
            assert resets >= 3 and not submitter.refusals

            # Followers first, and each hangs for longer than the lease.
            for server in sorted(pair.ensemble, key=lambda it: it.mode()):
                server.daemon.process.send_signal(signal.SIGSTOP)
                time.sleep(ENSEMBLES[timing]["session_ms"] / 1000 * 0.7)
                submitter.wait_for_more()
                server.daemon.process.send_signal(signal.SIGCONT)
                wait_for("one ZooKeeper leader", lambda: sorted(it.mode() for it in pair.ensemble) == SETTLED)
            assert "ZooKeeper has renewed the lease" in pair.servers["rm1"].output()

            for server in sorted(pair.ensemble, key=lambda it: it.mode()):
                server.daemon.crash()
                submitter.wait_for_more()
                server.start()
                server.wait_until_serving()

        assert_led_throughout(pair)
        assert "won the election" not in pair.servers["rm2"].output()
        hand_over(pair)
        assert stored_apps(pair) == submitter.taken


SETTLED = ["follower", "follower", "leader"]


def test_no_step_of_taking_over_or_of_a_commit_minds_a_lost_reply(pair):
    link = pair.links["rm1"]
    link.lose_reply_to = [path.encode() for path in (LOCK, f"{STORE}/holder", f"{STORE}/records/application_")]
    # The write that lays the store out, the one that raises the fence, and a renewal.
    link.lose_reply_to += [f"{STORE}/{end}".encode() for end in ("format\0\0\0\1", "fence\0\0\0\0\0", "lease\0\0\0\4")]
    pair.start_server("rm1")
    pair.leader()
    app = pair.submit(job_of(10))

    assert link.lose_reply_to == []
    assert_led_throughout(pair)
    hand_over(pair)
    assert stored_apps(pair) == {app}
    assert "checksum" not in pair.servers["rm2"].output()


@pytest.mark.parametrize("pair", [{"site": LABELS}], indirect=True, ids=["labels"])
def test_a_write_that_arrives_late_does_not_undo_a_later_one(pair):
    pair.start_server("rm1")
    pair.leader()
    pair.heddle("rmadmin", "-addToClusterNodeLabels", "first")
    pair.links["rm1"].lose_reply_to = [b"second"]
    pair.heddle("rmadmin", "-addToClusterNodeLabels", "second")
    pair.heddle("rmadmin", "-addToClusterNodeLabels", "third")

    with Session(pair.zookeeper) as session:
        assert session.send(*pair.links["rm1"].lost_replies_to)

    hand_over(pair)
    assert "third" in pair.http("/ws/v1/cluster/get-node-labels")


def test_a_new_leader_waits_out_the_lease_of_one_whose_znodes_went_early(pair):
    pair.start_both()
    pair.leader()
    with Session(pair.zookeeper) as session:
        pair.links["rm1"].is_whole.clear()
        session.delete([LOCK, f"{STORE}/holder"])

    pair.leader(("rm2",))
    assert pair.state("rm1") != "ACTIVE"
    pair.servers["rm1"].wait_for("rm1 to give up", lambda: "becoming a standby" in pair.servers["rm1"].output())


def test_a_store_that_takes_several_leases_to_read_is_read_once(pair):
    pair.start_both()
    pair.leader()
    apps = {pair.submit(job_of(100_000)) for _ in range(60)}
    link = pair.links["rm2"]
    link.bytes_per_second = 1e6

    pair.servers["rm1"].process.terminate()
    wait_for("a part of the store to be read", lambda: link.bytes_received > 2e6)
    assert pair.state("rm2") == "STANDBY"
    link.reset()

    pair.leader(("rm2",))
    assert_led_throughout(pair, "rm2")
    assert stored_apps(pair) == apps
    assert link.bytes_received < 7e6


def test_writes_that_are_slow_to_send_do_not_cost_the_lease(pair):
    pair.start_server("rm1")
    pair.leader()
    pair.links["rm1"].bytes_per_second = 1e6

    apps = {pair.submit(job_of(900_000)) for _ in range(2)}

    assert_led_throughout(pair)
    assert "has not renewed" not in pair.servers["rm1"].output()
    hand_over(pair)
    assert stored_apps(pair) == apps


def test_a_list_of_records_may_be_larger_than_any_request(pair):
    pair.start_server("rm1")
    pair.leader()
    app = pair.submit(job_of(10))
    with Session(pair.zookeeper) as session:
        for thousand in range(40):
            session.create([f"{STORE}/records/application_1700000000000_{thousand + 1}{n:03}" for n in range(1000)])

    hand_over(pair)
    assert stored_apps(pair) == {app}
    assert "\nheddle_store_unreadable_records 40000\n" in pair.http("/metrics")


@pytest.mark.parametrize("pair", [{"zookeeper_flags": ("-Djute.maxbuffer=300000",)}], indirect=True, ids=["300kB"])
def test_a_zookeeper_that_takes_less_than_the_setting_says_fails_that_one_submission(pair):
    pair.start_server("rm1")
    pair.leader()
    with pytest.raises(urllib.error.HTTPError) as refusal:
        pair.submit(job_of(500_000))
    assert refusal.value.code == 503

    app = wait_for("a small submission to be taken", lambda: pair.submit(job_of(10)), 30)
    assert "jute.maxbuffer" in pair.servers["rm1"].output()
    assert_led_throughout(pair)
    hand_over(pair)
    assert stored_apps(pair) == {app}


def test_a_login_closes_a_store_that_was_open(pair):
    pair.start_server("rm1")
    pair.leader()
    app = pair.submit(job_of(10))

    hand_over(pair, "-Dhadoop.zk.auth=digest:rm:hunter2")

    assert stored_apps(pair) == {app}
    for key in ("keys", app, pair.submit(job_of(10))):
        assert "Insufficient permission" in pair.zookeeper.command("get", f"{STORE}/records/{key}")


def test_a_leader_whose_files_are_broken_still_stands_by_and_leads_again(pair):
    server = pair.start_server("rm1")
    pair.leader()
    app = pair.submit(job_of(10))
    (pair.conf / "capacity-scheduler.xml").write_text("<configuration>")

    pair.heddle("rmadmin", "-transitionToStandby", "rm1", "--forcemanual")

    server.wait_for("a second term", lambda: server.output().count("the store is open") == 2, 30)
    pair.leader()
    assert stored_apps(pair) == {app}
    assert "the last valid settings stay in force" in server.output()
