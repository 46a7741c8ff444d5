"""Starts daemons on free loopback ports and keeps them until interrupted."""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness.cluster import ADDRESS_KEYS, SCHEDULERS, Cluster

STARTERS: dict[str, Callable[[Cluster], object]] = {
    "resourcemanager": Cluster.start_resourcemanager,
    "heddle": Cluster.start_heddle,
    "nodemanager": Cluster.start_nodemanager,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m harness", description=__doc__)
    parser.add_argument("daemons", nargs="+", choices=STARTERS, help="started in this order")
    parser.add_argument("--scheduler", choices=SCHEDULERS, default="capacity")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a yarn-site.xml property")
    parser.add_argument("--folder", type=Path, help="for configuration and logs (default: a new temporary one)")
    parser.add_argument("--seconds", type=float, default=3600, help="stop after this long (default: an hour)")
    options = parser.parse_args()

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    folder = options.folder or Path(tempfile.mkdtemp(prefix="heddle-interop-"))
    site = dict(setting.split("=", 1) for setting in options.set)
    with Cluster(folder, SCHEDULERS[options.scheduler], site) as cluster:
        for name in options.daemons:
            STARTERS[name](cluster)
        for key in ADDRESS_KEYS.values():
            print(f"{key}={cluster.site[key]}")
        print(f"HADOOP_CONF_DIR={cluster.conf}", flush=True)
        time.sleep(options.seconds)


main()
