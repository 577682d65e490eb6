# For `promtool test rules`. Each alert is seen to stay quiet on a near miss, and to fire.
rule_files: [../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: processes
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x10 0x30}
      - {series: 'flarestack_build_info{instance="a"}', values: 1x10 stale}
      - {series: 'up{instance="not ours"}', values: 0x40}
      - {series: 'process_start_time_seconds{instance="not ours"}', values: 0+60x40}
      - {series: 'flarestack_build_info{instance="b"}', values: 1x40}
      - {series: 'process_start_time_seconds{instance="b"}', values: 0x10 1 2 3x10 4x20}
      - {series: 'flarestack_ready{instance="b"}', values: 1 0x3 1x10 0x25}
      - {series: 'flarestack_requests_waiting{instance="b"}', values: 0 90 0x12 3x25}
      - {series: 'flarestack_overrides_reload_ok{instance="b"}', values: 1x15 0x25}
      - {series: 'flarestack_access_files_ok{instance="b", kind="tokens"}', values: 1x15 0x25}
      - {series: 'flarestack_tls_certificate_expiry_timestamp_seconds{instance="b"}', values: 605700x40}
      - {series: 'flarestack_tls_certificate_expiry_timestamp_seconds{instance="without TLS"}', values: 0x40}
      - {series: 'flarestack_bucket_requests_total{operation="put"}', values: 0+100x40}
      - {series: 'flarestack_bucket_failures_total{operation="put"}', values: 0+5x15 125+50x25}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5m}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 15m}
    alert_rule_test:
      - alertname: FlarestackDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a does not answer scrapes.}
      - alertname: FlarestackNotReady
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: b cannot do its job. Its /ready says why.}
      - alertname: FlarestackRestarting
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: b has started 4 times in half an hour.}
      - alertname: FlarestackShortOfMemory
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: Requests to b keep waiting for memory.}
      - alertname: FlarestackOverridesInvalid
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: "b cannot read --overrides-file, and keeps the old limits."}
      - alertname: FlarestackAccessFileInvalid
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, kind: tokens}
            exp_annotations: {summary: "b has a mistake in a file for access: tokens."}
      - alertname: FlarestackCertificateExpiring
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: The certificate of b has less than a week left.}
      - alertname: FlarestackBucketFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 50% of the requests to the bucket fail.}

  - name: a service stops sending, and starts again
    interval: 1m
    input_series:
      - series: 'flarestack_service_last_profile_timestamp_seconds{instance="1", tenant="t", service_name="shop"}'
        values: 0+60x10 600x30 2520+60x10
      - series: 'flarestack_service_last_profile_timestamp_seconds{instance="1", tenant="t", service_name="cart"}'
        values: 0+60x55
      # A replica that is cut off from the leader.
      - series: 'flarestack_service_last_profile_timestamp_seconds{instance="2", tenant="t", service_name="cart"}'
        values: 0x55
      - series: 'flarestack_service_last_profile_timestamp_seconds{instance="1", tenant="u", service_name="shop"}'
        values: 0+60x55
    alert_rule_test:
      - {alertname: FlarestackServiceStoppedSending, eval_time: 30m}
      - alertname: FlarestackServiceStoppedSending
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: t, service_name: shop}
            exp_annotations: {summary: shop of t has stopped sending profiles.}
      - {alertname: FlarestackServiceStoppedSending, eval_time: 43m}

  - name: traffic
    interval: 1m
    input_series:
      - {series: 'flarestack_distributor_rejected_total{tenant="t", reason="not_stored"}', values: 0 9x20 10+5x30}
      - {series: 'flarestack_distributor_rejected_total{tenant="t", reason="rate_limited"}', values: 0+5x50}
      - {series: 'flarestack_distributor_rejected_total{tenant="t", reason="dropped_by_sampling_rules"}', values: 0+5x50}
      - {series: 'flarestack_requests_total{route="/querier.v1.QuerierService/Series", code="ok"}', values: 0+10x50}
      - {series: 'flarestack_requests_total{route="/querier.v1.QuerierService/Series", code="invalid"}', values: 0+20x50}
      - {series: 'flarestack_requests_total{route="/flarestack.v1.QueryService/GetStatus", code="io"}', values: 0x20 10+10x30}
      # Followers turn calls away all the time.
      - {series: 'flarestack_requests_total{route="/flarestack.metastore.v1.MetastoreService/Query", code="unavailable"}', values: 0+90x50}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 7m}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m}
    alert_rule_test:
      - alertname: FlarestackWritesFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Pushes cannot be stored. Senders that never retry are losing profiles.}
      - alertname: FlarestackProfilesRejected
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: info, tenant: t, reason: rate_limited}
            exp_annotations: {summary: "Profiles of t keep being rejected: rate_limited."}
      - alertname: FlarestackQueriesFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 25% of the queries fail through no fault of theirs.}

  - name: the metastore
    interval: 1m
    input_series:
      - {series: 'flarestack_metastore_leader{namespace="x", instance="1"}', values: 1x60}
      - {series: 'flarestack_metastore_leader{namespace="x", instance="2"}', values: 0x60}
      - {series: 'flarestack_metastore_leader{namespace="y", instance="1"}', values: 1x5 0 1x15 0x40}
      - {series: 'flarestack_metastore_wanted_voters{namespace="x", instance="1"}', values: 3x60}
      - {series: 'flarestack_metastore_reachable_voters{namespace="x", instance="1"}', values: 3 2x5 3x15 2x40}
      - {series: 'flarestack_metastore_wanted_voters{namespace="x", instance="2"}', values: 3x60}
      - {series: 'flarestack_metastore_reachable_voters{namespace="x", instance="2"}', values: 0x60}
      - {series: flarestack_metastore_term, values: 1+1x5 6x15 7+1x40}
      - {series: 'flarestack_metastore_log_stalled_seconds{instance="1"}', values: 0x6 9 0x15 60+60x40}
      - {series: 'flarestack_metastore_disk_full{instance="1"}', values: 0x20 1x40}
      - {series: 'flarestack_metastore_disk_free_bytes{instance="low"}', values: 1000000x60}
      - {series: 'flarestack_metastore_disk_free_bytes{instance="fast"}', values: 9000000000-10000000x60}
      - {series: 'flarestack_metastore_disk_free_bytes{instance="slow"}', values: 9000000000-1000000x60}
      - {series: flarestack_metastore_index_limit_bytes, values: 100x60}
      - {series: flarestack_metastore_index_bytes, values: 79x20 90x40}
      - {series: flarestack_metastore_oldest_segment_age_seconds, values: 70x20 1200x40}
      - {series: 'flarestack_metastore_objects{kind="block"}', values: 50x60}
      - {series: 'flarestack_metastore_objects{kind="failing"}', values: 0 1x5 0x15 2x40}
      - {series: 'flarestack_metastore_chore_failures_total{chore="retention"}', values: 0 1x20 2+12x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 6m}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 7m}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m}
    alert_rule_test:
      - alertname: FlarestackNoLeader
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: "y"}
            exp_annotations: {summary: The metastore has no leader. Nothing can be stored or queried.}
      - alertname: FlarestackReplicaMissing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: x, instance: "1"}
            exp_annotations: {summary: The metastore's leader reaches only 2 of its voters.}
      - alertname: FlarestackFrequentElections
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The metastore keeps changing its leader.}
      - alertname: FlarestackLogStalled
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "1"}
            exp_annotations: {summary: Writes to the disk of 1 hang.}
      - alertname: FlarestackDiskFilling
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, instance: low}
            exp_annotations: {summary: "The disk of low is nearly full, or will be within a day."}
          - exp_labels: {severity: warning, instance: fast}
            exp_annotations: {summary: "The disk of fast is nearly full, or will be within a day."}
      - alertname: FlarestackDiskFull
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "1"}
            exp_annotations: {summary: The disk of 1 has no room for the metastore's log.}
      - alertname: FlarestackIndexNearLimit
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The index is at 90% of the size that stops pushes.}
      - alertname: FlarestackCompactionBehind
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A segment has waited 20m 0s for compaction.}
      - alertname: FlarestackObjectsFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Objects that cannot be read or compacted: 2."}
      - alertname: FlarestackUpkeepFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, chore: retention}
            exp_annotations: {summary: "The metastore's background work keeps failing: retention."}
