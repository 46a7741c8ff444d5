groups:
  - name: heddle
    rules:
      - alert: HeddleDown
        expr: up{job="heddle"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Heddle at {{ $labels.instance }} does not answer."
          description: "Running containers carry on, but nothing new is placed."

      - alert: HeddleNoNodes
        expr: heddle_nodes{state="RUNNING"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No node is running."
          description: "Check that the nodes can reach the resource tracker address and are not excluded."

      - alert: HeddleNodesFailing
        expr: >-
          sum without (state) (heddle_nodes{state=~"LOST|UNHEALTHY"})
          / sum without (state) (heddle_nodes{state=~"RUNNING|LOST|UNHEALTHY"}) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the nodes are lost or unhealthy."
          description: "List them with `heddle node -list -states LOST,UNHEALTHY`."

      - alert: HeddleRefreshRefused
        expr: heddle_refresh_success == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The queue configuration files were refused."
          description: "The earlier queues still run, but a restart would read the new files. Run `heddle check` on them."

      - alert: HeddleAppCanNeverRun
        expr: heddle_apps_unrunnable > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An application has a request that can never be met."
          description: "`heddle top` lists waiting applications, and `heddle explain APP` names the setting to change."

      - alert: HeddleLongWait
        expr: >-
          heddle_queue_oldest_wait_seconds > 1800
          and on (instance, queue) heddle_queue_info{kind="leaf"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An application in {{ $labels.queue }} has waited over 30 minutes."
          description: "The queue's page shows why each of its applications waits."

      - alert: HeddleQueueStarved
        expr: >-
          heddle_queue_starved_seconds > 900
          and on (instance, queue) heddle_queue_info{kind="leaf"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has been below its guarantee for 15 minutes while asking for more."
          description: "Other queues hold its share, or its own user or ApplicationMaster limits keep it from using it."

      - alert: HeddlePreemptionChurn
        expr: >-
          rate(heddle_queue_containers_preempted_total{queue="root"}[10m])
          > 0.2 * sum without (locality) (rate(heddle_queue_containers_allocated_total{queue="root"}[10m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Preemption has been killing over a fifth of all containers for 30 minutes."
          description: "/heddle/v1/preemptions shows who was killed for whom."

      - alert: HeddleBacklog
        expr: heddle_actor_backlog_messages > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Mail is piling up for the {{ $labels.actor }} actors."
          description: "Heddle is not keeping up. Check its CPU, or lengthen the heartbeat interval."

      - alert: HeddleSlowHeartbeats
        expr: histogram_quantile(0.99, rate(heddle_heartbeat_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One heartbeat in a hundred takes over half a second."
          description: "Check Heddle's CPU and backlog."

      - alert: HeddleRunningOutOfFiles
        expr: process_open_fds{job="heddle"} / process_max_fds{job="heddle"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Heddle has used 80% of its file descriptors."
          description: "Each node and ApplicationMaster holds a connection. Raise the limit on open files."

      - alert: HeddleTokenRenewalFailing
        expr: heddle_token_failing_apps > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The tokens of {{ $value }} applications cannot be renewed."
          description: "They will lose HDFS, and their logs will not be aggregated. Their diagnostics give the cause."

      - alert: HeddleStoreFailing
        expr: heddle_store_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Heddle cannot write its store."
          description: "Submissions and kills are refused, and no ApplicationMaster starts. /readyz gives the cause."

      - alert: HeddleHistoryFailing
        expr: heddle_history_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Heddle cannot write its history."
          description: "Scheduling goes on. Records wait in memory, and beyond 64 MiB are dropped. The log gives the cause."

      - alert: HeddleNoLeader
        expr: max by (job) (heddle_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Every Heddle that answers is a standby."
          description: "Check that they reach ZooKeeper, with `heddle rmadmin -checkHealth ID`."

  - name: heddle-agent
    rules:
      - alert: HeddleAgentDown
        expr: up{job="heddle-agent"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} does not answer."
          description: "Its containers carry on for a while, but it starts no new ones."

      - alert: HeddleNodeUnhealthy
        expr: heddle_node_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The node at {{ $labels.instance }} is unhealthy."
          description: "It is given no work. Its own page has the report of its disks and health scripts."

      - alert: HeddleNodeDiskBad
        expr: heddle_node_disk_good == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.folder }} on {{ $labels.instance }} has failed or is too full."
          description: "New containers use the node's other folders."

      - alert: HeddleNodeContainersFailing
        expr: >-
          sum without (result) (increase(heddle_node_containers_ended_total{result="failed"}[15m])) > 10
          > 0.5 * sum without (result) (increase(heddle_node_containers_ended_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most containers on {{ $labels.instance }} are failing."
          description: "If other nodes are well, read the agent's log for the cause."
