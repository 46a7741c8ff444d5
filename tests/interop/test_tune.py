"""What `heddle tune` predicts from the history is held against a live run of the same jobs under its answer."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import CAPACITY, FAIR, run

SITE = {
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
    "yarn.scheduler.fair.assignmultiple": True,
}
QUEUES = {"root.queues": "batch,production", "root.batch.capacity": 84, "root.production.capacity": 16}
CASES = {
    "limits": (CAPACITY, QUEUES | {"root.production.maximum-capacity": 17}, 12),
    "shares": (CAPACITY, QUEUES | {"root.production.user-limit-factor": 10}, 36),
    "weights": (FAIR, {}, 36),
}
WEIGHTS = """<allocations>
  <queue name="batch"><weight>5</weight></queue>
  <queue name="production"><weight>1</weight></queue>
</allocations>
"""


def live(cluster, batch_copies):
    """Each queue's mean wait in seconds, by the containers' own clocks."""

    def job(queue, second, copies):
        time.sleep(second)
        began = time.time()
        done = cluster.heddle("run", "--queue", queue, "-n", str(copies), "--", "sh", "-c", "date +%s.%N; sleep 4")
        return [float(line.split()[-1]) - began for line in done.stdout.splitlines()]

    jobs = [("batch", at / 5, batch_copies) for at in range(3)] + [("production", 1 + at, 4) for at in range(6)]
    with ThreadPoolExecutor(len(jobs)) as pool:
        waits = list(pool.map(lambda it: job(*it), jobs))
    return {
        f"root.{queue}": statistics.mean(
            wait for own, it in zip(waits, jobs, strict=True) if it[0] == queue for wait in own
        )
        for queue in ("batch", "production")
    }


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_a_live_run_under_the_answer_waits_as_predicted_and_at_most_half_as_long(new_cluster, case):
    scheduler, queues, batch_copies = CASES[case]
    cluster = new_cluster(scheduler, SITE, queues, WEIGHTS)
    cluster.start_heddle()
    cluster.start_agent(12_288, {"yarn.nodemanager.resource.cpu-vcores": 12})
    before = live(cluster, batch_copies)

    question = ["tune", "--since", "1h", "--goal", "production waits under 6s on average"]
    answer, diff = json.loads(cluster.heddle(*question, "--json").stdout), cluster.folder / "answer.diff"
    diff.write_text(cluster.heddle(*question).stdout)
    assert json.loads(cluster.heddle("plan", str(diff), "--json").stdout)["errors"] == []
    run(["git", "-C", cluster.conf, "apply", "-p0", diff])
    cluster.heddle("rmadmin", "-refreshQueues")
    after = live(cluster, batch_copies)
    predicted = {it["queue"]: it["meanWaitMillis"]["after"] / 1000 for it in answer["queues"]}
    print(f"{case}: before {before}, predicted {predicted}, after {after}\n{answer['diff']}")

    assert after == pytest.approx(predicted, rel=0.2)
    assert after["root.production"] <= before["root.production"] / 2
