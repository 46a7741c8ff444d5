"""Holds Heddle under ten times the usual load and a memory cap, then checks its memory and totals. Run as root."""

import argparse
import contextlib
import json
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import Cluster, run

# The usual load has intervals of one second, and containers that run for ten.
TENFOLD = ["--heartbeat-interval=100ms", "--allocate-interval=100ms", "--container-lifetime=1s"]
SAMPLE_SECONDS = 10
READERS = 4
MOST_GROWTH = 1.1


@contextlib.contextmanager
def capped(pid: int, mib: int) -> Iterator[None]:
    """The kernel kills the process if it goes over."""
    root = Path("/sys/fs/cgroup")
    parent, limit = (root / "memory", "memory.limit_in_bytes") if (root / "memory").is_dir() else (root, "memory.max")
    group = parent / f"heddle-soak-{os.getpid()}"
    group.mkdir()
    try:
        (group / limit).write_text(str(mib << 20))
        (group / "cgroup.procs").write_text(str(pid))
        yield
    finally:
        with contextlib.suppress(OSError):
            (parent / "cgroup.procs").write_text(str(pid))
        group.rmdir()


def keep_reading(cluster: Cluster, load: Future[Any]) -> None:
    while not load.done():
        for path in ("/ws/v1/cluster/apps", "/ws/v1/cluster/nodes", "/metrics"):
            cluster.http(path)
            time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--cap-mib", type=int, default=768)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Cluster(Path(name)) as cluster, ThreadPoolExecutor(1 + READERS) as pool:
        tester = cluster.prepare_load_test("capacity", f"--nodes={options.nodes}", "--apps=500", *TENFOLD)
        server = cluster.start_heddle()
        with capped(server.process.pid, options.cap_mib):
            seconds = options.minutes * 60
            load = pool.submit(run, [*tester, f"--duration={seconds}s"], seconds=seconds + 300, check=False)
            readers = [pool.submit(keep_reading, cluster, load) for _ in range(READERS)]
            memory, unbalanced = [], []
            for _ in range(seconds // SAMPLE_SECONDS):
                time.sleep(SAMPLE_SECONDS)
                memory.append(server.resident_mb())
                unbalanced += json.loads(cluster.http("/heddle/v1/audit"))["discrepancies"]
            done = load.result()
            for reader in readers:
                reader.result()
        lost_nodes = cluster.rest("metrics")["clusterMetrics"]["lostNodes"]
    if not done.stdout:
        raise SystemExit(done.stderr)

    report, fifth = json.loads(done.stdout), len(memory) // 5
    peaks = [round(max(memory[start : start + fifth])) for start in range(0, 5 * fifth, fifth)]
    heartbeats, containers = report["heartbeats_per_second"], report["allocations_per_second"]
    print(f"{heartbeats:.0f} heartbeats and {containers:.0f} containers a second")
    print(f"peak resident MiB in each fifth of the run: {peaks}")
    faults = report["faults"] + unbalanced
    faults += [] if report["passed"] else [f"the figures disagree: {report['agreement']}"]
    faults += [f"{lost_nodes} nodes were lost"] if lost_nodes else []
    faults += ["memory is still growing"] if peaks[-1] > MOST_GROWTH * peaks[1] else []
    if faults:
        raise SystemExit("\n".join(faults))
    print("the scheduler's totals add up")


if __name__ == "__main__":
    main()
