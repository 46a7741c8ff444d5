"""What the history costs: two servers take the same load at the same time, one with it and one without."""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Cluster, run

LOADS = {
    "ordinary": "--node-vcores=64 --warm-up=20s --duration=45s",
    "churn": "--warm-up=10s --duration=20s",
}


def allocations_per_cpu_second(workload: str, scheduler: str, keeps_history: bool) -> float:
    flags = f"--workload={workload} --nodes=1000 --apps=100 --queues=10x10 {LOADS[workload]}"
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        tester = cluster.prepare_load_test(scheduler, *flags.split())
        server = cluster.start_heddle(f"-Dheddle.history.enabled={keeps_history}")
        report = json.loads(run([*tester, f"--server-pid={server.process.pid}"]).stdout)
        return float(report["server"]["allocations_per_cpu_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=LOADS, default="ordinary")
    parser.add_argument("--scheduler", choices=("capacity", "fair"), default="capacity")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for _ in range(options.runs):
        with ThreadPoolExecutor(2) as pool:
            both = [
                pool.submit(allocations_per_cpu_second, options.workload, options.scheduler, it) for it in (True, False)
            ]
            on, off = (it.result() for it in both)
        print(
            f"allocations per CPU-second: {on:,.0f} with the history, {off:,.0f} without: {on / off - 1:+.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
