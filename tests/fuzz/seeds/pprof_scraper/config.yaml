scrape_configs:
  - job_name: a
    scrape_interval: 15s
    params: {gc: ["1", "2"]}
    oauth2: {client_id: a, token_url: "http://a/t", scopes: [a], endpoint_params: {a: b}}
    tls_config: {ca: a, min_version: TLS12}
    http_headers: {A: {values: [b], files: [c]}}
    profiling_config:
      path_prefix: /a
      pprof_config: {x: {enabled: true, path: x, delta: true, keep_sample_type: [{type: a, unit: b}]}}
    relabel_configs: [{source_labels: [a], target_label: __tenant_id__}]
    static_configs: [{targets: ["a:1", "::1"], labels: {a: b}}]
    file_sd_configs: [{files: [a.json]}]
    dns_sd_configs: [{names: [a], type: A, port: 1}]
    http_sd_configs: [{url: "http://a:b@c/?d=e"}]
    kubernetes_sd_configs: [{role: pod, selectors: [{role: pod, label: a}], namespaces: {names: [a]}}]
