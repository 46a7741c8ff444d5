"""The load tester's heartbeats are held against those of a stock NodeManager."""

import struct
from collections import defaultdict

from conftest import reachable
from harness import Cluster, run, tools, wait_for
from harness.link import Link
from harness.sleeper import Sleeper

# The fields that hold messages, by their numbers from the top of the request. Any other is a leaf.
NODE, CONTAINER = (1,), (1, 3)
MESSAGES = {NODE, (2,), (3,), CONTAINER, (*NODE, 7, 4)}
MESSAGES |= {(*NODE, number) for number in (1, 4, 6, 7, 9)}
MESSAGES |= {(*CONTAINER, *path) for path in [(1,), (1, 2), (1, 2, 1), (5,), (5, 3), (7,)]}
RUNNING, COMPLETE = 2, 3


def varint(data, at):
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
        if data[at - 1] < 0x80:
            return value, at


def fields(data, path=()):
    """Each field's path, wire type and value, depth first."""
    at = 0
    while at < len(data):
        key, at = varint(data, at)
        here, kind = (*path, key >> 3), key & 7
        value, at = (4, at) if kind == 5 else varint(data, at)
        if kind != 0:
            value, at = data[at : at + value], at + value
        yield here, kind, value
        if here in MESSAGES:
            yield from fields(value, here)


def heartbeats(link):
    """The requests of one client. A frame holds two headers, and then the request."""
    stream, at = b"".join(link.requests), len(b"hrpc") + 3
    while at + 4 <= len(stream):
        (length,) = struct.unpack_from(">I", stream, at)
        frame, at = stream[at + 4 : at + 4 + length], at + 4 + length
        if len(frame) == length and b"nodeHeartbeat" in frame:
            start = 0
            for _ in range(3):
                size, start = varint(frame, start)
                part, start = frame[start : start + size], start + size
            yield part


def shapes(link):
    """The most fields seen in a heartbeat without its containers, and in a container's status in each state."""
    found = defaultdict(list)
    for heartbeat in heartbeats(link):
        listed = list(fields(heartbeat))
        found["node"].append([(path, kind) for path, kind, _ in listed if path[:2] != CONTAINER])
        for status in (value for path, _, value in listed if path == CONTAINER):
            own = list(fields(status, CONTAINER))
            state = next(value for path, _, value in own if path == (*CONTAINER, 2))
            found[state].append([(path, kind) for path, kind, _ in own])
    return {key: max(seen, key=len) for key, seen in found.items()}


def has_measured_both_containers(link):
    """Only then does a NodeManager report its devices, and each container's host and address."""
    *_, latest = heartbeats(link)
    paths = [path for path, _, _ in fields(latest)]
    return (*NODE, 7, 4) in paths and paths.count((*CONTAINER, 7)) == 4


def listening(cluster):
    link = Link(cluster.ports["tracker"])
    link.requests = []
    return link


def test_the_testers_heartbeat_has_the_fields_of_a_nodemanagers(tmp_path):
    with Cluster(reachable(tmp_path)) as cluster:
        cluster.start_heddle()
        ours, stock = listening(cluster), listening(cluster)
        flags = [f"--{name}-port={cluster.ports[name]}" for name in ("client", "scheduler")]
        flags += [f"--tracker-port={ours.address.split(':')[1]}", f"--url={cluster.url}", "--protocol=rpc"]
        flags += ["--nodes=1", "--apps=1", "--duration=2s", "--container-lifetime=400ms"]
        run([tools.binary("heddle-loadtest"), *flags, "--heartbeat-interval=100ms", "--allocate-interval=100ms"])

        cluster.start_nodemanager(site={"yarn.resourcemanager.resource-tracker.address": stock.address})
        app = Sleeper(cluster).start("listened to")
        wait_for("a full heartbeat", lambda: has_measured_both_containers(stock))
        cluster.heddle("application", "-kill", app)
        wait_for("a container's end", lambda: COMPLETE in shapes(stock))
        for link in (ours, stock):
            link.close()

    assert shapes(ours) == {key: shapes(stock)[key] for key in ("node", RUNNING, COMPLETE)}
    assert len({path for path, _ in shapes(ours)[RUNNING] if len(path) == 3}) == 8
