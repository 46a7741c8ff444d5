"""Times reports over a month of applications. It fills the documented tables, and asks a real server."""

import argparse
import json
import os
import sqlite3
import tempfile
import time
from pathlib import Path

from harness import Cluster

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
MONTH = 30 * DAY
SUMS = (
    "seconds apps_carried apps_submitted apps_moved_in containers allocated_mb_seconds allocated_vcore_seconds "
    "measured_mb_seconds used_mb_seconds used_vcore_seconds wait_seconds preempted_containers preempted_mb_seconds"
)
QUESTIONS = [
    *(f"usage?by={by}&since=30d" for by in ("user,queue", "day", "tag", "name", "user,queue,day")),
    "waste?since=30d",
    "queues/root/history?since=30d",
]


def fill(database: sqlite3.Connection, apps: int, jobs: int, start: int) -> None:
    """Each application is a run of a job. Ten jobs share a user, and each user has two of 100 queues."""
    figures = "40, 0, 1, 0, 10, 409600, 400, 409600, 102400, 100, 5, 0, 0, 512"
    totals = ", ".join(f"SUM({name})" for name in SUMS.split()) + ", MAX(peak_mb)"
    # The record is as large as a real one, so that the tables take their real share of the cache.
    database.executescript(f"""
        PRAGMA cache_size = -1000000; PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN;
        WITH RECURSIVE runs (n, job) AS (
            SELECT 0, 0 UNION ALL SELECT n + 1, n * 7919 % {jobs} FROM runs WHERE n + 1 < {apps})
        INSERT INTO apps SELECT printf('application_1_%08d', n), 'user' || (job / 10), 'root.q' || (job / 5 % 100),
            'job' || job, 'SPARK', 'team' || (job % 50), 'FINISHED', 'SUCCEEDED', {start} + n * {MONTH} / {apps},
            {start} + n * {MONTH} / {apps} + 40000, printf('%1000s', '') FROM runs;
        INSERT INTO app_usage SELECT 60, submitted_at / {MINUTE} * {MINUTE}, app, queue, {figures} FROM apps;
        INSERT INTO job_usage SELECT 3600, start / {HOUR} * {HOUR}, user_name, apps.queue, name, tags, {totals}
            FROM app_usage JOIN apps USING (app) GROUP BY 2, 3, 4, 5, 6;
        INSERT INTO job_usage SELECT 86400, start / {DAY} * {DAY}, user_name, queue, name, tags, {totals}
            FROM job_usage GROUP BY 2, 3, 4, 5, 6;
        INSERT INTO user_usage SELECT 60, start, user_name, apps.queue, {totals}
            FROM app_usage JOIN apps USING (app) GROUP BY 2, 3, 4;
        INSERT INTO user_usage SELECT span, start, user_name, queue, {totals} FROM job_usage GROUP BY 1, 2, 3, 4;
        INSERT INTO queue_usage SELECT span, start, queue, {totals} FROM user_usage WHERE span = 3600 GROUP BY 2, 3;
        INSERT INTO queue_usage SELECT span, start, 'root', {totals} FROM queue_usage GROUP BY 2;
        INSERT INTO job_containers SELECT start, user_name, queue, name, 'SPARK', is_am, 0, 1024, 1, apps_submitted,
            allocated_vcore_seconds, used_mb_seconds, used_vcore_seconds, 0, peak_mb, 1, start
            FROM job_usage, (SELECT 0 AS is_am UNION SELECT 1) WHERE span = 86400;
        COMMIT;
    """)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--apps", type=int, default=5_000_000)
    parser.add_argument("--jobs", type=int, default=5000)
    arguments = parser.parse_args()
    site = {"heddle.history.max-size-mb": 100_000}
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), site=site) as cluster:
        server = cluster.start_heddle()
        cluster.heddle("usage")
        server.stop()
        file = cluster.folder / "data/history/history.db"
        database = sqlite3.connect(file)
        fill(database, arguments.apps, arguments.jobs, int(time.time() * 1000) - MONTH)
        database.close()
        os.sync()
        cluster.start_heddle()
        print(f"{arguments.apps:,} applications in {file.stat().st_size / 2**30:.1f} GiB")
        for question in QUESTIONS:
            seconds = []
            for _ in range(3):
                began = time.monotonic()
                answer = json.loads(cluster.http(f"/heddle/v1/{question}"))
                seconds.append(time.monotonic() - began)
            rows = answer.get("rows") or answer["points"]
            apps = sum(row.get("apps", 0) for row in rows)
            print(f"{question}: {min(seconds):.2f} to {max(seconds):.2f} s, {len(rows):,} rows, {apps:,} applications")


if __name__ == "__main__":
    main()
