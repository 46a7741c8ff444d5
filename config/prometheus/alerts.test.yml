# promtool test rules config/prometheus/alerts.test.yml
# Each alert is quiet at the first time given, and fires at the second.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - series: up{job="heddle",instance="rm"}
        values: 1 1 0x30
    alert_rule_test:
      - {alertname: HeddleDown, eval_time: 2m}
      - alertname: HeddleDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, instance: rm, job: heddle}
            exp_annotations:
              summary: "Heddle at rm does not answer."
              description: "Running containers carry on, but nothing new is placed."

  - interval: 1m
    input_series:
      - series: heddle_nodes{state="RUNNING",instance="rm"}
        values: 3 3 0x30
      - series: heddle_nodes{state="LOST",instance="rm"}
        values: 0x32
    alert_rule_test:
      - {alertname: HeddleNoNodes, eval_time: 6m}
      - alertname: HeddleNoNodes
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: rm, state: RUNNING}
            exp_annotations:
              summary: "No node is running."
              description: "Check that the nodes can reach the resource tracker address and are not excluded."

  - interval: 1m
    input_series:
      - series: heddle_nodes{state="RUNNING",instance="rm"}
        values: 95x9 85x30
      - series: heddle_nodes{state="LOST",instance="rm"}
        values: 5x40
      - series: heddle_nodes{state="UNHEALTHY",instance="rm"}
        values: 0x9 10x30
    alert_rule_test:
      - {alertname: HeddleNodesFailing, eval_time: 15m}
      - alertname: HeddleNodesFailing
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rm}
            exp_annotations:
              summary: "Over a tenth of the nodes are lost or unhealthy."
              description: "List them with `heddle node -list -states LOST,UNHEALTHY`."

  - interval: 1m
    input_series:
      - series: heddle_refresh_success{instance="rm"}
        values: 1 1 0x30
    alert_rule_test:
      - {alertname: HeddleRefreshRefused, eval_time: 6m}
      - alertname: HeddleRefreshRefused
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rm}
            exp_annotations:
              summary: "The queue configuration files were refused."
              description: "The earlier queues still run, but a restart would read the new files. Run `heddle check` on them."

  - interval: 1m
    input_series:
      - series: heddle_apps_unrunnable{instance="rm"}
        values: 0 0 1x30
    alert_rule_test:
      - {alertname: HeddleAppCanNeverRun, eval_time: 11m}
      - alertname: HeddleAppCanNeverRun
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rm}
            exp_annotations:
              summary: "An application has a request that can never be met."
              description: "`heddle top` lists waiting applications, and `heddle explain APP` names the setting to change."

  - interval: 1m
    input_series:
      - series: heddle_queue_oldest_wait_seconds{queue="root.etl",instance="rm"}
        values: 0+60x60
      - series: heddle_queue_oldest_wait_seconds{queue="root",instance="rm"}
        values: 0+60x60
      - series: heddle_queue_info{queue="root.etl",kind="leaf",instance="rm"}
        values: 1x60
      - series: heddle_queue_info{queue="root",kind="parent",instance="rm"}
        values: 1x60
    alert_rule_test:
      - {alertname: HeddleLongWait, eval_time: 30m}
      - alertname: HeddleLongWait
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rm, queue: root.etl}
            exp_annotations:
              summary: "An application in root.etl has waited over 30 minutes."
              description: "The queue's page shows why each of its applications waits."

  - interval: 1m
    input_series:
      - series: heddle_queue_starved_seconds{queue="root.etl",instance="rm"}
        values: 0+60x60
      - series: heddle_queue_starved_seconds{queue="root",instance="rm"}
        values: 0+60x60
      - series: heddle_queue_info{queue="root.etl",kind="leaf",instance="rm"}
        values: 1x60
      - series: heddle_queue_info{queue="root",kind="parent",instance="rm"}
        values: 1x60
    alert_rule_test:
      - {alertname: HeddleQueueStarved, eval_time: 15m}
      - alertname: HeddleQueueStarved
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rm, queue: root.etl}
            exp_annotations:
              summary: "root.etl has been below its guarantee for 15 minutes while asking for more."
              description: "Other queues hold its share, or its own user or ApplicationMaster limits keep it from using it."

  - interval: 1m
    input_series:
      - series: heddle_queue_containers_preempted_total{queue="root",instance="rm"}
        values: 0+10x39 400+50x60
      - series: heddle_queue_containers_allocated_total{queue="root",locality="any",instance="rm"}
        values: 0+100x100
    alert_rule_test:
      - {alertname: HeddlePreemptionChurn, eval_time: 60m}
      - alertname: HeddlePreemptionChurn
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rm, queue: root}
            exp_annotations:
              summary: "Preemption has been killing over a fifth of all containers for 30 minutes."
              description: "/heddle/v1/preemptions shows who was killed for whom."

  - interval: 1m
    input_series:
      - series: heddle_actor_backlog_messages{actor="allocator",instance="rm"}
        values: 50000 50000 0 0 20000x30
    alert_rule_test:
      - {alertname: HeddleBacklog, eval_time: 6m}
      - alertname: HeddleBacklog
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rm, actor: allocator}
            exp_annotations:
              summary: "Mail is piling up for the allocator actors."
              description: "Heddle is not keeping up. Check its CPU, or lengthen the heartbeat interval."

  - interval: 1m
    input_series:
      - series: heddle_heartbeat_duration_seconds_bucket{le="0.1",instance="rm"}
        values: 0+100x19 2000+50x40
      - series: heddle_heartbeat_duration_seconds_bucket{le="1",instance="rm"}
        values: 0+100x60
      - series: heddle_heartbeat_duration_seconds_bucket{le="+Inf",instance="rm"}
        values: 0+100x60
    alert_rule_test:
      - {alertname: HeddleSlowHeartbeats, eval_time: 20m}
      - alertname: HeddleSlowHeartbeats
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rm}
            exp_annotations:
              summary: "One heartbeat in a hundred takes over half a second."
              description: "Check Heddle's CPU and backlog."

  - interval: 1m
    input_series:
      - series: process_open_fds{job="heddle",instance="rm"}
        values: 700x9 900x30
      - series: process_max_fds{job="heddle",instance="rm"}
        values: 1024x40
    alert_rule_test:
      - {alertname: HeddleRunningOutOfFiles, eval_time: 12m}
      - alertname: HeddleRunningOutOfFiles
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rm, job: heddle}
            exp_annotations:
              summary: "Heddle has used 80% of its file descriptors."
              description: "Each node and ApplicationMaster holds a connection. Raise the limit on open files."

  - interval: 1m
    input_series:
      - series: heddle_token_failing_apps{instance="rm1"}
        values: 0 2x30
      - series: heddle_history_healthy{instance="rm1"}
        values: 1 1 0x30
      - series: heddle_store_healthy{instance="rm1"}
        values: 1 1 0x30
      - series: heddle_leader{job="heddle",instance="rm1"}
        values: 1 1 0x30
      - series: heddle_leader{job="heddle",instance="rm2"}
        values: 0x32
    alert_rule_test:
      - {alertname: HeddleHistoryFailing, eval_time: 5m}
      - alertname: HeddleHistoryFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rm1}
            exp_annotations:
              summary: "Heddle cannot write its history."
              description: "Scheduling goes on. Records wait in memory, and beyond 64 MiB are dropped. The log gives the cause."
      - {alertname: HeddleTokenRenewalFailing, eval_time: 9m}
      - alertname: HeddleTokenRenewalFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: rm1}
            exp_annotations:
              summary: "The tokens of 2 applications cannot be renewed."
              description: "They will lose HDFS, and their logs will not be aggregated. Their diagnostics give the cause."
      - {alertname: HeddleStoreFailing, eval_time: 2m}
      - alertname: HeddleStoreFailing
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, instance: rm1}
            exp_annotations:
              summary: "Heddle cannot write its store."
              description: "Submissions and kills are refused, and no ApplicationMaster starts. /readyz gives the cause."
      - {alertname: HeddleNoLeader, eval_time: 2m}
      - alertname: HeddleNoLeader
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: heddle}
            exp_annotations:
              summary: "Every Heddle that answers is a standby."
              description: "Check that they reach ZooKeeper, with `heddle rmadmin -checkHealth ID`."

  - interval: 1m
    input_series:
      - series: up{job="heddle-agent",instance="n1"}
        values: 1 1 0x30
    alert_rule_test:
      - {alertname: HeddleAgentDown, eval_time: 6m}
      - alertname: HeddleAgentDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, job: heddle-agent}
            exp_annotations:
              summary: "The agent at n1 does not answer."
              description: "Its containers carry on for a while, but it starts no new ones."

  - interval: 1m
    input_series:
      - series: heddle_node_healthy{instance="n1"}
        values: 1 1 0x30
    alert_rule_test:
      - {alertname: HeddleNodeUnhealthy, eval_time: 6m}
      - alertname: HeddleNodeUnhealthy
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: "The node at n1 is unhealthy."
              description: "It is given no work. Its own page has the report of its disks and health scripts."

  - interval: 1m
    input_series:
      - series: heddle_node_disk_good{instance="n1",kind="local",folder="/disk1"}
        values: 1 1 0x30
    alert_rule_test:
      - {alertname: HeddleNodeDiskBad, eval_time: 11m}
      - alertname: HeddleNodeDiskBad
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, kind: local, folder: /disk1}
            exp_annotations:
              summary: "/disk1 on n1 has failed or is too full."
              description: "New containers use the node's other folders."

  - interval: 1m
    input_series:
      - series: heddle_node_containers_ended_total{instance="n1",result="failed"}
        values: 0+1x30 40+10x60
      - series: heddle_node_containers_ended_total{instance="n1",result="completed"}
        values: 0+4x100
    alert_rule_test:
      - {alertname: HeddleNodeContainersFailing, eval_time: 40m}
      - alertname: HeddleNodeContainersFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: "Most containers on n1 are failing."
              description: "If other nodes are well, read the agent's log for the cause."
