# Prometheus alert rules for Flarestack. docs/operations.md says what to do about each.
# They assume no job name, and keep installations apart by the labels cluster and namespace.
groups:
  - name: flarestack-processes
    rules:
      - alert: FlarestackDown
        expr: up == 0 and on (cluster, namespace, job, instance) last_over_time(flarestack_build_info[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: FlarestackNotReady
        expr: flarestack_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot do its job. Its /ready says why."
      - alert: FlarestackRestarting
        expr: >-
          changes(process_start_time_seconds[30m]) > 3
          and on (cluster, namespace, job, instance) flarestack_build_info
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has started {{ $value }} times in half an hour."
      - alert: FlarestackShortOfMemory
        expr: avg_over_time(flarestack_requests_waiting[5m]) >= 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests to {{ $labels.instance }} keep waiting for memory."
      - alert: FlarestackOverridesInvalid
        expr: flarestack_overrides_reload_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read --overrides-file, and keeps the old limits."
      - alert: FlarestackAccessFileInvalid
        expr: flarestack_access_files_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a mistake in a file for access: {{ $labels.kind }}."
      - alert: FlarestackCertificateExpiring
        expr: (flarestack_tls_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has less than a week left."
      - alert: FlarestackBucketFailing
        expr: >-
          sum by (cluster, namespace) (rate(flarestack_bucket_failures_total[5m]))
          / sum by (cluster, namespace) (rate(flarestack_bucket_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to the bucket fail."

  - name: flarestack-traffic
    rules:
      - alert: FlarestackServiceStoppedSending
        expr: >-
          time() - max by (cluster, namespace, tenant, service_name)
          (flarestack_service_last_profile_timestamp_seconds) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service_name }} of {{ $labels.tenant }} has stopped sending profiles."
      - alert: FlarestackWritesFailing
        expr: >-
          sum by (cluster, namespace)
          (rate(flarestack_distributor_rejected_total{reason=~"not_stored|overloaded"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pushes cannot be stored. Senders that never retry are losing profiles.
      - alert: FlarestackProfilesRejected
        expr: >-
          sum by (cluster, namespace, tenant, reason) (rate(flarestack_distributor_rejected_total{
          reason!~"not_stored|overloaded|dropped_by_.*|input_skipped"}[5m])) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Profiles of {{ $labels.tenant }} keep being rejected: {{ $labels.reason }}."
      - alert: FlarestackQueriesFailing
        expr: >-
          sum by (cluster, namespace) (rate(flarestack_requests_total{
          route=~"/querier.v1.*|/flarestack.v1.QueryService/.*|/pyroscope/render.*",
          code=~"overloaded|unavailable|io|timeout|corrupt|internal"}[5m]))
          / sum by (cluster, namespace) (rate(flarestack_requests_total{
          route=~"/querier.v1.*|/flarestack.v1.QueryService/.*|/pyroscope/render.*"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the queries fail through no fault of theirs."

  - name: flarestack-metastore
    rules:
      - alert: FlarestackNoLeader
        expr: max by (cluster, namespace) (flarestack_metastore_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The metastore has no leader. Nothing can be stored or queried.
      - alert: FlarestackReplicaMissing
        expr: >-
          flarestack_metastore_reachable_voters < flarestack_metastore_wanted_voters
          and flarestack_metastore_leader == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The metastore's leader reaches only {{ $value }} of its voters."
      - alert: FlarestackFrequentElections
        expr: max by (cluster, namespace) (changes(flarestack_metastore_term[30m])) > 8
        labels: {severity: warning}
        annotations:
          summary: The metastore keeps changing its leader.
      - alert: FlarestackLogStalled
        expr: flarestack_metastore_log_stalled_seconds > 3
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Writes to the disk of {{ $labels.instance }} hang."
      - alert: FlarestackDiskFilling
        expr: >-
          flarestack_metastore_disk_free_bytes < 256 * 2^20
          or predict_linear(flarestack_metastore_disk_free_bytes[6h], 24 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is nearly full, or will be within a day."
      - alert: FlarestackDiskFull
        expr: flarestack_metastore_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} has no room for the metastore's log."
      - alert: FlarestackIndexNearLimit
        expr: >-
          max by (cluster, namespace)
          (flarestack_metastore_index_bytes / flarestack_metastore_index_limit_bytes) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The index is at {{ $value | humanizePercentage }} of the size that stops pushes."
      - alert: FlarestackCompactionBehind
        expr: max by (cluster, namespace) (flarestack_metastore_oldest_segment_age_seconds) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A segment has waited {{ $value | humanizeDuration }} for compaction."
      - alert: FlarestackObjectsFailing
        expr: max by (cluster, namespace) (flarestack_metastore_objects{kind="failing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Objects that cannot be read or compacted: {{ $value }}."
      - alert: FlarestackUpkeepFailing
        expr: >-
          sum by (cluster, namespace, chore)
          (rate(flarestack_metastore_chore_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The metastore's background work keeps failing: {{ $labels.chore }}."
