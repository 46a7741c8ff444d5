"""Fills a cluster in process, with Hadoop's scheduler and then with Heddle's `fill` benchmark, on the same queues."""

import argparse
import statistics
import tempfile
from pathlib import Path

from differential.hadoop import PLAYER
from harness import run, tools
from harness.cluster import SCHEDULERS
from harness.comparison import print_comparison, use_default_jvm
from harness.conf import write_properties

PARENTS = 10
LEAVES = (100, 1000)
WARM_UP_RUNS = 2
HEAP_MB = 4096


def write_configuration(folder: Path, scheduler: str, leaves: int) -> None:
    site = {
        "yarn.resourcemanager.scheduler.class": SCHEDULERS[scheduler],
        "yarn.scheduler.fair.assignmultiple": True,
        "yarn.scheduler.fair.dynamic.max.assign": False,
    }
    write_properties(folder / "yarn-site.xml", site)
    tree = {f"p{parent}": [f"q{leaf}" for leaf in range(parent, leaves, PARENTS)] for parent in range(PARENTS)}
    capacity: dict[str, object] = {
        "root.queues": ",".join(tree),
        "per-node-heartbeat.maximum-offswitch-assignments": 100,
    }
    allocations = ""
    for parent, children in tree.items():
        capacity |= {f"root.{parent}.queues": ",".join(children), f"root.{parent}.capacity": 100 / PARENTS}
        capacity |= {f"root.{parent}.{leaf}.capacity": 100 / len(children) for leaf in children}
        inner = "".join(f'<queue name="{leaf}"/>' for leaf in children)
        allocations += f'<queue name="{parent}">{inner}</queue>'
    prefixed = {f"yarn.scheduler.capacity.{key}": value for key, value in capacity.items()}
    write_properties(folder / "capacity-scheduler.xml", prefixed)
    (folder / "fair-scheduler.xml").write_text(f"<allocations>{allocations}</allocations>", encoding="utf-8")


def figures(small: list[float], large: list[float], kept: float) -> dict[str, float]:
    """Each list is the median, the slowest and the fastest."""
    return {
        **dict(zip(("100 queues: containers a second", "  slowest", "  fastest"), small, strict=True)),
        **dict(zip(("1,000 queues: containers a second", "  slowest ", "  fastest "), large, strict=True)),
        "rate kept, %": kept,
    }


def measure_hadoop(scheduler: str, runs: int) -> dict[str, float]:
    jars = tools.hadoop_classpath()
    command = tools.java("Fill", tools.compile_java(PLAYER, jars), jars, heap_mb=HEAP_MB, flags=(f"-Xms{HEAP_MB}m",))
    with tempfile.TemporaryDirectory() as folder:
        for leaves in (PARENTS, *LEAVES):
            write_configuration(Path(folder, str(leaves)), scheduler, leaves)
        turns = [LEAVES[0]] * WARM_UP_RUNS + [*LEAVES] * runs
        output = run([*command, folder, *map(str, turns)], seconds=1800).stdout
    rates = [float(line) for line in output.split()][WARM_UP_RUNS:]
    small, large = rates[0::2], rates[1::2]
    kept = statistics.median(100 * many / few for few, many in zip(small, large, strict=True))
    small, large = ([statistics.median(each), min(each), max(each)] for each in (small, large))
    return figures(small, large, kept)


def measure_heddle(scheduler: str) -> dict[str, float]:
    manifest = f"--manifest-path={tools.REPOSITORY / 'Cargo.toml'}"
    output = run(
        ["cargo", "bench", "--profile=dist", manifest, "-p", "heddle-actors", "--bench=fill", "--", scheduler],
        seconds=1800,
    )
    rows = [line.rstrip("%").split()[3:] for line in output.stdout.splitlines()[1:]]
    small, large = ([float(word) for word in row] for row in rows)
    return figures(small[:3], large[:3], large[3])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scheduler", choices=["capacity", "fair"], default="capacity")
    parser.add_argument("--runs", type=int, default=3, help="of Hadoop, at each size")
    options = parser.parse_args()
    use_default_jvm()
    print_comparison(measure_hadoop(options.scheduler, options.runs), measure_heddle(options.scheduler))


if __name__ == "__main__":
    main()
