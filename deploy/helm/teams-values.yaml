# An example for many teams, which `make test-deploy` installs with a bucket of its own:
#   helm upgrade --install flarestack deploy/helm/flarestack -n profiling -f teams-values.yaml

mode: microservices

bucket:
  url: s3://profiles?region=eu-west-1
  credentialsSecret: bucket-keys

limits:
  ingestion_rate_mb: 20

tenants:
  - name: red
    retention: 30d
    limits:
      ingestion_rate_mb: 50
      recording_rules:
        - metric_name: profiles_recorded_cpu_nanoseconds
          matchers: ['{__profile_type__="process_cpu:cpu:nanoseconds:cpu:nanoseconds"}']
          group_by: [service_name]
    tokenSecret: {name: red-tokens}
    namespaces: [red-shop, red-staging]
    grafanaDataSource: true
    recordedMetrics: true
  - name: blue
    limits: {max_label_value_length: 256}
    tokenSecret: {name: blue-tokens}
    namespaces: [blue-shop]

regressions:
  webhook:
    url: http://alertmanager.monitoring.svc.cluster.local:9093/api/v2/alerts
    tokenSecret: alertmanager-token

cost: {coreHour: 0.04, gibHour: 0.005}

ingress:
  enabled: true
  className: nginx
  host: profiles.example.com
  tlsSecret: profiles-tls

queryBackend:
  autoscaling: {enabled: true}

monitoring: {serviceMonitor: true, alertRules: true, dashboard: true}

agent: {enabled: true, namespace: flarestack-agent, createNamespace: true, offCpu: true}
