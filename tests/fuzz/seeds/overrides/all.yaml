ingestion_rate_mb: 0.5
reject_older_than: 1h30m
max_profile_size_bytes: 1e+06
ingestion_relabeling_rules:
  - &copy {source_labels: [a, service_name], regex: "(?P<n>.*);(.*)", target_label: "l$2"}
  - {<<: *copy, action: hashmod, modulus: 7}
  - {<<: *copy, action: uppercase}
  - {action: labelmap, regex: "l(.*)", replacement: "${1}x"}
  - {action: labeldrop, regex: a}
frame_rewriting_rules: [{regex: '\d+', replacement: N}]
distributor_usage_groups: {"g/${labels.a}": '{a=~".+"}'}
distributor_sampling: {usage_groups: {g: {probability: 0.5}}}
ingestion_limit:
  period_type: month
  period_limit_mb: 10
  sampling: {num_requests: 1, period: 1m}
  usage_groups: {g: {limit_reached: true}}
