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
    limits: {ingestion_rate_mb: 50}
    tokenSecret: {name: red-tokens}
    namespaces: [red-shop, red-staging]
    grafanaDataSource: true
  - name: blue
    limits: {max_label_value_length: 256}
    tokenSecret: {name: blue-tokens}
    namespaces: [blue-shop]

ingress:
  enabled: true
  className: nginx
  host: profiles.example.com
  tlsSecret: profiles-tls

queryBackend:
  autoscaling: {enabled: true}

monitoring: {serviceMonitor: true, alertRules: true, dashboard: true}

agent: {enabled: true, namespace: flarestack-agent, createNamespace: true}
