"""One of three ZooKeeper servers lacks a write that the others have, and Heddle reads from that one."""

import shutil
import threading

import pytest

from conftest import reachable
from harness import wait_for
from harness.pair import STORE, Pair
from harness.zookeeper import Session


class Story:
    """rm1 has accepted three applications and stopped. `faulty` has no trace of the one at index `lost`."""

    def __init__(self, pair, lost):
        self.pair = pair
        pair.start_server("rm1")
        pair.leader()
        self.apps = [pair.submit() for _ in range(3)]
        pair.servers["rm1"].terminate()
        self.lost, self.faulty = self.apps[lost], next(it for it in pair.ensemble if it.mode() == "follower")
        self.faulty.lose_write(self.lost.encode())
        with Session(self.faulty) as session, pytest.raises(KeyError):
            session.get(f"{STORE}/records/{self.lost}")

    def start(self, name, opens_by_itself=True):
        """The other ZooKeepers refuse it until the event that it returns is set, or it has begun to read the store."""
        are_open = threading.Event()

        def note(request):
            if opens_by_itself and f"{STORE}/records/".encode() in request:
                are_open.set()

        def refuse(_):
            if not are_open.is_set():
                raise ConnectionResetError

        for server, link in zip(self.pair.ensemble, self.pair.routes[name], strict=True):
            link.on_request = note if server is self.faulty else refuse
        self.pair.start_server(name)
        return are_open

    def accepted_by(self, name):
        self.pair.leader((name,))
        return sorted(app["id"] for app in self.pair.apps() if app["state"] == "ACCEPTED")

    def blamed_by(self, name):
        log, links = self.pair.servers[name].output(), zip(self.pair.ensemble, self.pair.routes[name], strict=True)
        return [server for server, link in links if f"ZooKeeper at {link.address} has lost a write" in log]


@pytest.fixture
def pair(tmp_path):
    with Pair(reachable(tmp_path), zookeepers=3, session_ms=10_000) as made:
        yield made


@pytest.mark.parametrize("lost", [1, 2], ids=["an earlier write", "the last write"])
def test_a_new_leader_gets_it_from_the_others_and_its_advice_repairs_the_server(pair, lost):
    story = Story(pair, lost)

    story.start("rm2")

    assert (story.accepted_by("rm2"), story.blamed_by("rm2")) == (story.apps, [story.faulty])
    assert "empty its version-2 folders" in pair.servers["rm2"].output()
    pair.servers["rm2"].terminate()
    story.faulty.daemon.crash()
    shutil.rmtree(story.faulty.data)
    story.faulty.start()
    story.faulty.wait_until_serving()
    story.start("rm1")
    assert story.accepted_by("rm1") == story.apps
    assert "lost a write" not in pair.servers["rm1"].output()


def test_a_server_that_reaches_no_whole_copy_does_not_lead_until_it_does(pair):
    story = Story(pair, 1)

    are_open = story.start("rm2", opens_by_itself=False)

    wait_for("a refusal", lambda: "no ZooKeeper server that answers has a whole copy" in pair.servers["rm2"].output())
    assert pair.state("rm2") == "STANDBY"
    are_open.set()
    assert story.accepted_by("rm2") == story.apps


def test_what_the_server_lacks_can_be_changed_before_it_is_repaired(pair):
    story = Story(pair, 1)
    story.start("rm2")
    pair.leader(("rm2",))

    # Each new session may get the faulty server again, which costs a few seconds.
    wait_for("the kill", lambda: pair.heddle("application", "-kill", story.lost, check=False).returncode == 0)

    pair.servers["rm2"].terminate()
    story.start("rm1")
    assert story.accepted_by("rm1") == [story.apps[0], story.apps[2]]
    assert pair.rest(f"apps/{story.lost}")["app"]["state"] == "KILLED"
