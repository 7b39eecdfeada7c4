# Example alert rules for Prometheus. The thresholds are starting points; docs/operate/monitoring.md describes the series.
groups:
  - name: clew
    rules:
      - alert: ClewNoActiveResourceManager
        expr: absent(clew_active == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No ResourceManager is active, so nothing new can start.
          description: Beside Hadoop, `clew observe` may be unable to read it. Its log says why.

      - alert: ClewStoreFailing
        expr: clew_store_failing == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The recovery store cannot be written, so submissions are refused.

      - alert: ClewApplicationsCannotStart
        expr: clew_queue_longest_wait_seconds{class=~"admission|starting"} > 600 and on (instance, queue) clew_queue_info{kind="leaf"}
        labels: {severity: page}
        annotations:
          summary: "An application in {{ $labels.queue }} has waited {{ $value | humanizeDuration }} to start."
          description: Run `clew why` for the cause and the setting to change.

      - alert: ClewRequestsFitNoNode
        expr: clew_queue_waiting_apps{class="placement"} > 0 and on (instance, queue) clew_queue_info{kind="leaf"}
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Work in {{ $labels.queue }} has quota, but no node takes it."

      - alert: ClewQueueBelowGuarantee
        expr: clew_queue_below_guarantee_seconds > 900
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.queue }} has waited {{ $value | humanizeDuration }} for its guarantee."

      - alert: ClewSLAAtRisk
        expr: clew_sla_at_risk_apps > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} applications are expected to break the limit of the SLA {{ $labels.sla }}."
          description: "`clew why` lists what waits. `clew why APP` says when it will start and end, and what to change."

      - alert: ClewPreemptionIsCostly
        expr: >-
          rate(clew_queue_preempted_work_seconds_total{queue="root", mode="killed", resource="memory-mb"}[1h])
          / on (instance) sum by (instance) (clew_cluster_capacity{resource="memory-mb"}) > 0.05
        labels: {severity: ticket}
        annotations:
          summary: "Preemption threw away {{ $value | humanizePercentage }} of the cluster's last hour."
          description: "`clew preemptions` lists the victims."

      - alert: ClewEvictionsAreCostly
        expr: >-
          rate(clew_queue_evicted_work_seconds_total{queue="root", resource="memory-mb"}[1h])
          / on (instance) sum by (instance) (avg_over_time(clew_queue_lent{queue="root", resource="memory-mb"}[1h])) > 0.25
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Evictions threw away {{ $value | humanizePercentage }} of the last hour's work on lent memory."
          description: "`clew preemptions` lists them. Lower clew.reclaim.max-factor, or keep the queues that lose most off lent memory."

      - alert: ClewNodesCannotLend
        expr: clew_lending_nodes{state="cannot-enforce"} > 0 and on (instance) clew_lending_mode{mode="on"} == 1
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "Lending is on, and {{ $value }} nodes cannot enforce it."
          description: "`clew lending` names them and the reason."

      - alert: ClewNodesDown
        expr: sum by (instance) (clew_nodes{state=~"unhealthy|lost"}) / sum by (instance) (clew_nodes{state=~"running|unhealthy|lost"}) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the nodes are unhealthy or lost."

      - alert: ClewNodesSuspended
        expr: avg_over_time(clew_nodes_suspended[15m]) > 0.5
        labels: {severity: ticket}
        annotations:
          summary: "Nodes keep failing launches, or cannot be reached."
          description: "`clew nodes` names them and the cause."

      # Remove this one if clew.reclaim.mode is not on.
      - alert: ClewNodeCannotLend
        expr: clew_nm_lending{state="cannot_enforce"} == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} could not take lent memory back, so it lends none."
          description: The node's page and log give the reason.

      - alert: ClewNodeKeepsEvicting
        expr: avg_over_time(clew_nm_lending{state="backing_off"}[30m]) > 0.5
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has spent {{ $value | humanizePercentage }} of half an hour backing off."
          description: Its containers grow more than was expected, or another program is taking the machine's memory.

      - alert: ClewSchedulerSaturated
        expr: rate(clew_scheduler_batch_seconds_sum[5m]) > 0.8
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The scheduling loop is busy {{ $value | humanizePercentage }} of the time."

      - alert: ClewObserverLacksRights
        expr: clew_observe_hidden_apps > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Hadoop's ACLs hide {{ $value }} applications from `clew observe`, so history lacks them."
          description: Put its user in the ResourceManager's yarn.admin.acl.
