"""Times how long Hadoop's ResourceManager and Heddle take to become active on a store of many applications."""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.comparison import print_comparison, use_default_jvm, use_quiet_logs
from harness.pair import MANUAL, Pair

HEAP_MB = 6144
LIVE_SHARE = 10


def fill(pair: Pair, apps: int) -> None:
    """Hadoop stores them all. Each has an attempt, and all but one in ten have ended."""

    def submit(number: int) -> None:
        app = pair.rest("apps/new-application?user.name=root", "POST")["application-id"]
        spec = {"commands": {"command": "x" * 2000}}
        pair.rest(
            "apps?user.name=root", "POST", {"application-id": app, "unmanaged-AM": True, "am-container-spec": spec}
        )
        while pair.rest(f"apps/{app}/state")["state"] != "ACCEPTED":
            time.sleep(0.02)
        if number % LIVE_SHARE:
            pair.rest(f"apps/{app}/state?user.name=root", "PUT", {"state": "KILLED"})

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(submit, range(apps)))


def take_over(pair: Pair, old: str, new: str, apps: int) -> float:
    pair.heddle("rmadmin", "-transitionToStandby", old)
    time.sleep(3)
    began = time.monotonic()
    pair.heddle("rmadmin", "-transitionToActive", new)
    seconds = time.monotonic() - began
    pair.leader((new,))
    if (found := len(pair.apps())) != apps:
        raise RuntimeError(f"{new} has {found} applications")
    return seconds * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--apps", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    use_default_jvm()
    use_quiet_logs()
    site = {**MANUAL, "yarn.resourcemanager.max-completed-applications": options.apps}
    with tempfile.TemporaryDirectory() as folder, Pair(Path(folder), site, session_ms=10_000) as pair:
        pair.start_stock_server("rm1", HEAP_MB)
        pair.start_server("rm2", cuttable=False)
        pair.heddle("rmadmin", "-transitionToActive", "rm1")
        fill(pair, options.apps)
        hadoop, heddle = {}, {}
        for run in range(1, options.runs + 1):
            heddle[f"takeover {run}, ms"] = take_over(pair, "rm1", "rm2", options.apps)
            hadoop[f"takeover {run}, ms"] = take_over(pair, "rm2", "rm1", options.apps)
    print_comparison(hadoop, heddle)


if __name__ == "__main__":
    main()
