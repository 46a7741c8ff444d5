-- Version 1. A released migration never changes.

CREATE TABLE writer (leader BIGINT NOT NULL, batch BIGINT NOT NULL, checkpoint TEXT);
INSERT INTO writer VALUES (0, 0, NULL);

CREATE TABLE kept (tier TEXT PRIMARY KEY, since BIGINT NOT NULL);
INSERT INTO kept VALUES ('minutes', 0), ('apps', 0), ('totals', 0);

CREATE TABLE gaps (since BIGINT NOT NULL, until BIGINT NOT NULL, why TEXT NOT NULL, lost_records BIGINT NOT NULL);

CREATE TABLE apps (
  app TEXT PRIMARY KEY, user_name TEXT NOT NULL, queue TEXT NOT NULL, name TEXT NOT NULL, type TEXT NOT NULL,
  tags TEXT NOT NULL, state TEXT NOT NULL, final_status TEXT NOT NULL, submitted_at BIGINT NOT NULL,
  finished_at BIGINT, record TEXT NOT NULL
);
CREATE INDEX apps_by_end ON apps (finished_at, app);

CREATE TABLE app_usage (
  span BIGINT NOT NULL, start BIGINT NOT NULL, app TEXT NOT NULL, queue TEXT NOT NULL,
  seconds DOUBLE PRECISION NOT NULL, apps_carried DOUBLE PRECISION NOT NULL, apps_submitted DOUBLE PRECISION NOT NULL,
  apps_moved_in DOUBLE PRECISION NOT NULL, containers DOUBLE PRECISION NOT NULL,
  allocated_mb_seconds DOUBLE PRECISION NOT NULL, allocated_vcore_seconds DOUBLE PRECISION NOT NULL,
  measured_mb_seconds DOUBLE PRECISION NOT NULL, used_mb_seconds DOUBLE PRECISION NOT NULL,
  used_vcore_seconds DOUBLE PRECISION NOT NULL, wait_seconds DOUBLE PRECISION NOT NULL,
  preempted_containers DOUBLE PRECISION NOT NULL, preempted_mb_seconds DOUBLE PRECISION NOT NULL,
  peak_mb DOUBLE PRECISION NOT NULL,
  PRIMARY KEY (span, start, app, queue)
) WITHOUT ROWID;
CREATE INDEX app_usage_by_app ON app_usage (app);

CREATE TABLE user_usage (
  span BIGINT NOT NULL, start BIGINT NOT NULL, user_name TEXT NOT NULL, queue TEXT NOT NULL,
  seconds DOUBLE PRECISION NOT NULL, apps_carried DOUBLE PRECISION NOT NULL, apps_submitted DOUBLE PRECISION NOT NULL,
  apps_moved_in DOUBLE PRECISION NOT NULL, containers DOUBLE PRECISION NOT NULL,
  allocated_mb_seconds DOUBLE PRECISION NOT NULL, allocated_vcore_seconds DOUBLE PRECISION NOT NULL,
  measured_mb_seconds DOUBLE PRECISION NOT NULL, used_mb_seconds DOUBLE PRECISION NOT NULL,
  used_vcore_seconds DOUBLE PRECISION NOT NULL, wait_seconds DOUBLE PRECISION NOT NULL,
  preempted_containers DOUBLE PRECISION NOT NULL, preempted_mb_seconds DOUBLE PRECISION NOT NULL,
  peak_mb DOUBLE PRECISION NOT NULL,
  PRIMARY KEY (span, start, user_name, queue)
) WITHOUT ROWID;

CREATE TABLE job_usage (
  span BIGINT NOT NULL, start BIGINT NOT NULL, user_name TEXT NOT NULL, queue TEXT NOT NULL, name TEXT NOT NULL,
  tags TEXT NOT NULL,
  seconds DOUBLE PRECISION NOT NULL, apps_carried DOUBLE PRECISION NOT NULL, apps_submitted DOUBLE PRECISION NOT NULL,
  apps_moved_in DOUBLE PRECISION NOT NULL, containers DOUBLE PRECISION NOT NULL,
  allocated_mb_seconds DOUBLE PRECISION NOT NULL, allocated_vcore_seconds DOUBLE PRECISION NOT NULL,
  measured_mb_seconds DOUBLE PRECISION NOT NULL, used_mb_seconds DOUBLE PRECISION NOT NULL,
  used_vcore_seconds DOUBLE PRECISION NOT NULL, wait_seconds DOUBLE PRECISION NOT NULL,
  preempted_containers DOUBLE PRECISION NOT NULL, preempted_mb_seconds DOUBLE PRECISION NOT NULL,
  peak_mb DOUBLE PRECISION NOT NULL,
  PRIMARY KEY (span, start, user_name, queue, name, tags)
) WITHOUT ROWID;

CREATE TABLE queue_usage (
  span BIGINT NOT NULL, start BIGINT NOT NULL, queue TEXT NOT NULL,
  seconds DOUBLE PRECISION NOT NULL, apps_carried DOUBLE PRECISION NOT NULL, apps_submitted DOUBLE PRECISION NOT NULL,
  apps_moved_in DOUBLE PRECISION NOT NULL, containers DOUBLE PRECISION NOT NULL,
  allocated_mb_seconds DOUBLE PRECISION NOT NULL, allocated_vcore_seconds DOUBLE PRECISION NOT NULL,
  measured_mb_seconds DOUBLE PRECISION NOT NULL, used_mb_seconds DOUBLE PRECISION NOT NULL,
  used_vcore_seconds DOUBLE PRECISION NOT NULL, wait_seconds DOUBLE PRECISION NOT NULL,
  preempted_containers DOUBLE PRECISION NOT NULL, preempted_mb_seconds DOUBLE PRECISION NOT NULL,
  peak_mb DOUBLE PRECISION NOT NULL,
  PRIMARY KEY (span, start, queue)
) WITHOUT ROWID;

CREATE TABLE app_containers (
  app TEXT NOT NULL,
  is_am BIGINT NOT NULL, priority BIGINT NOT NULL, mb BIGINT NOT NULL, vcores BIGINT NOT NULL,
  runs DOUBLE PRECISION NOT NULL, seconds DOUBLE PRECISION NOT NULL, used_mb_seconds DOUBLE PRECISION NOT NULL,
  used_vcore_seconds DOUBLE PRECISION NOT NULL, memory_kills DOUBLE PRECISION NOT NULL,
  peak_mb DOUBLE PRECISION NOT NULL, peak_vcores DOUBLE PRECISION NOT NULL, last_at DOUBLE PRECISION NOT NULL,
  PRIMARY KEY (app, is_am, priority, mb, vcores)
) WITHOUT ROWID;

CREATE TABLE job_containers (
  start BIGINT NOT NULL, user_name TEXT NOT NULL, queue TEXT NOT NULL, job TEXT NOT NULL, type TEXT NOT NULL,
  is_am BIGINT NOT NULL, priority BIGINT NOT NULL, mb BIGINT NOT NULL, vcores BIGINT NOT NULL,
  runs DOUBLE PRECISION NOT NULL, seconds DOUBLE PRECISION NOT NULL, used_mb_seconds DOUBLE PRECISION NOT NULL,
  used_vcore_seconds DOUBLE PRECISION NOT NULL, memory_kills DOUBLE PRECISION NOT NULL,
  peak_mb DOUBLE PRECISION NOT NULL, peak_vcores DOUBLE PRECISION NOT NULL, last_at DOUBLE PRECISION NOT NULL,
  PRIMARY KEY (start, user_name, queue, job, type, is_am, priority, mb, vcores)
) WITHOUT ROWID;

CREATE TABLE app_waits (
  app TEXT NOT NULL, reason TEXT NOT NULL, seconds DOUBLE PRECISION NOT NULL, PRIMARY KEY (app, reason)
) WITHOUT ROWID;

CREATE TABLE app_events (written_at BIGINT NOT NULL, app TEXT NOT NULL, events BLOB NOT NULL);
CREATE INDEX app_events_by_app ON app_events (app, written_at);
CREATE INDEX app_events_by_time ON app_events (written_at);

CREATE TABLE app_nodes (app TEXT PRIMARY KEY, written_at BIGINT NOT NULL, containers TEXT NOT NULL);
CREATE INDEX app_nodes_by_time ON app_nodes (written_at);

CREATE TABLE preemptions (
  killed_at BIGINT NOT NULL, container TEXT NOT NULL, app TEXT NOT NULL, queue TEXT NOT NULL, node TEXT NOT NULL,
  mb BIGINT NOT NULL, vcores BIGINT NOT NULL, rule TEXT NOT NULL, for_app TEXT, for_queue TEXT,
  lost_millis BIGINT NOT NULL
);
CREATE INDEX preemptions_by_time ON preemptions (killed_at);
CREATE INDEX preemptions_by_app ON preemptions (app);
CREATE INDEX preemptions_for_app ON preemptions (for_app);

CREATE TABLE cluster_sizes (start BIGINT PRIMARY KEY, nodes BIGINT NOT NULL, mb BIGINT NOT NULL, vcores BIGINT NOT NULL);

CREATE TABLE conf_versions (
  version BIGINT PRIMARY KEY, changed_at BIGINT NOT NULL, user_name TEXT, how TEXT NOT NULL, diff TEXT NOT NULL,
  settings TEXT NOT NULL
);
