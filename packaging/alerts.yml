# Prometheus alert rules for Blaster nodes. They expect the scrape job to be called "blaster".
groups:
  - name: blaster
    rules:
      - alert: BlasterDown
        expr: up{job="blaster"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: BlasterStoreFull
        expr: blaster_store_full == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses persistent writes. Free its disk, or raise store/maxBytes."

      - alert: BlasterGroupWithoutLeader
        expr: blaster_group_has_leader == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "Replica group {{ $labels.group }} has no leader. `blaster status` says why."

      - alert: BlasterGroupDegraded
        expr: blaster_group_in_sync_members < blaster_group_members and blaster_group_is_leader == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A member of replica group {{ $labels.group }} is out of sync."

      - alert: BlasterLinkDown
        expr: blaster_link_up == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The link from {{ $labels.instance }} to {{ $labels.node }} is down."

      - alert: BlasterBacklogOld
        expr: blaster_outbox_oldest_seconds > 3600
        labels: { severity: warning }
        annotations:
          summary: "Writes for {{ $labels.domain }} have waited at {{ $labels.instance }} for over an hour."

      - alert: BlasterUndeliveredWrites
        expr: blaster_undelivered_writes > 0
        labels: { severity: warning }
        annotations:
          summary: "A master has refused writes that {{ $labels.instance }} had queued. They are in __sys__undelivered."

      # limits/logMemoryBytes bounds a cache, which is full whenever the node is busy.
      - alert: BlasterMemoryNearLimit
        expr: blaster_memory_bytes{limit!="limits/logMemoryBytes"} / blaster_memory_limit_bytes > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near {{ $labels.limit }}."

      - alert: BlasterConnectionsNearLimit
        expr: blaster_connections / blaster_connections_limit > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near limits/connections, or its limit on open files."

      - alert: BlasterSlowCommits
        expr: histogram_quantile(0.99, rate(blaster_commit_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Commits at {{ $labels.instance }} are slow. Look at its disk."

      - alert: BlasterSlowRequests
        expr: histogram_quantile(0.99, rate(blaster_request_seconds_bucket[5m])) > 2.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Requests at {{ $labels.instance }} are slow."

      - alert: BlasterRefusingRequests
        expr: rate(blaster_refusals_total{code=~"full|unavailable|timeout"}[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps answering {{ $labels.code }}."

      - alert: BlasterFailedLogins
        expr: rate(blaster_failed_logins_total[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Logins keep failing at {{ $labels.instance }}. Its log has the addresses."

      - alert: BlasterDurableLagging
        expr: blaster_durable_lag_bytes > 1024 * 1024 * 1024
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Durable subscription {{ $labels.durable }} of {{ $labels.user }} holds back over 1 GiB. At limits/durableBytes, publishers are refused."

      - alert: BlasterConsumerGroupLagging
        expr: blaster_consumer_group_lag_messages > 10000 and delta(blaster_consumer_group_lag_messages[10m]) >= 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Consumer group {{ $labels.group }} is far behind, and not catching up."

      - alert: BlasterQueueStalled
        expr: blaster_queue_oldest_job_seconds > 900 and blaster_queue_leased_jobs == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Jobs wait in {{ $labels.queue }}, and no worker takes them."

      - alert: BlasterJobsDying
        expr: delta(blaster_queue_dead_jobs[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Jobs in {{ $labels.queue }} have used up their attempts or their time."
