# docs/deploy.md explains these. values.schema.json refuses a key that is not here or named below.

# single: one pod with a volume. microservices: each service apart, on S3.
mode: single

image:
  # Build it with `make image`, and push it where your nodes can pull.
  repository: flarestack
  # The chart's appVersion if empty. A digest may follow, as in 0.1.0@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

bucket:
  # Such as s3://profiles?region=eu-west-1. Without it, the single pod stores on its volume.
  url: ""
  # A Secret whose keys are variables, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  credentialsSecret: ""

serviceAccount:
  # For a cloud role instead of keys, such as eks.amazonaws.com/role-arn.
  annotations: {}

retention: 100d
logLevel: info
clusterDomain: cluster.local
# How long a service goes on serving once told to stop, so that its callers notice.
shutdownDelaySeconds: 10

auth:
  # Every request needs a token. Without this, whoever reaches the Service may do anything.
  enabled: true

internalSecret:
  # A Secret of yours with the keys cluster-secret, admin-token and write-token. Without it the
  # chart makes one, and keeps it. Tools that only run `helm template` need yours.
  existingSecret: ""

# The limits of every tenant, by the keys of docs/limits.md.
limits: {}

# With none, there is the one tenant "anonymous".
tenants: []
#  - name: shop
#    retention: 30d
#    limits: {ingestion_rate_mb: 20}
#    # A Secret in the release's namespace. Without `keys` it has the two keys write and read.
#    tokenSecret: {name: shop-tokens, keys: {write: write, read: read, admin: admin}}
#    # What the scraper and the agent find in these is this tenant's.
#    namespaces: [shop, shop-staging]
#    grafanaDataSource: true
#    # Has the Prometheus Operator scrape its recording rules.
#    recordedMetrics: true

# The tenant that gets other namespaces, and processes outside pods. Without it nobody does.
defaultTenant: ""

# See docs/regressions.md. A tokenSecret names a Secret with a bearer token under the key token.
regressions:
  # How often to look for them in the background. 0 is never.
  interval: 10m
  minIncrease: 0.25%
  # Labels that may hold a service's version, if not the usual ones.
  versionLabels: []
  # Gets every tenant's findings. The format is alertmanager, alertmanager-webhook or json.
  webhook: {url: "", format: alertmanager, tokenSecret: ""}
  # For the cost per request. `tenants` is "header", or the label that holds the tenant.
  prometheus: {url: "", tenants: "", requestCounter: "", tokenSecret: ""}

# See docs/cost.md. 0 is no price.
cost: {coreHour: 0, gibHour: 0, currency: USD, ownCode: ""}

# Labels that tell one replica of a service from another, if not the usual ones.
instanceLabels: []
# Where the UI links a span to, with {trace_id} or {span_id} in it.
traceUrl: ""

service:
  type: ClusterIP
  port: 4040
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  # gRPC needs the controller to speak HTTP/2 to the Service, which suits every other route too.
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: GRPC
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "900"

networkPolicy:
  enabled: true
  # Who may reach the Service, as a NetworkPolicy's `from`. Anybody if empty.
  clients: []
  # Who may read metrics, which need no token and name tenants and services.
  monitoring:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

monitoring:
  # These two need the Prometheus Operator, and `labels` that its Prometheus selects.
  serviceMonitor: false
  alertRules: false
  labels: {}
  # A ConfigMap for the sidecar of Grafana's chart.
  dashboard: false

# Every part below also takes extraArgs, extraEnv, extraVolumes, extraVolumeMounts, podLabels,
# podAnnotations, nodeSelector, tolerations, affinity, topologySpreadConstraints and
# priorityClassName. --memory-limit is 80% of resources.limits.memory.

single:
  resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {memory: 1Gi}}
  persistence: {size: 20Gi, storageClass: ""}

metastore:
  # 3 or 5.
  replicas: 3
  resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {memory: 512Mi}}
  persistence: {size: 5Gi, storageClass: ""}

gateway:
  image: docker.io/library/haproxy:3.0.11-alpine
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 512Mi}}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, cpuPercent: 75}

distributor:
  replicas: 2
  resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 1Gi}}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, cpuPercent: 75}

segmentWriter:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {memory: 512Mi}}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 4, cpuPercent: 75}

compactionWorker:
  replicas: 1
  resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 1Gi}}
  autoscaling: {enabled: false, minReplicas: 1, maxReplicas: 6, cpuPercent: 75}

queryBackend:
  replicas: 2
  resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 1Gi}}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, cpuPercent: 75}

queryFrontend:
  replicas: 2
  resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {memory: 1Gi}}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, cpuPercent: 75}

# Scrapes the pods that have the annotation flarestack/scrape: "true".
scraper:
  enabled: true
  # Or DaemonSet, where each scrapes its own node.
  kind: Deployment
  interval: 15s
  # Where it may look, if not every namespace. Without defaultTenant, that is the tenants' alone.
  namespaces: []
  # More rules for those pods, and more jobs, in the form of docs/scraper.md.
  relabelConfigs: []
  extraJobs: []
  resources: {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 256Mi}}

# Profiles every process of every node with eBPF.
agent:
  enabled: false
  # Its namespace must allow privileged pods. The release's if empty.
  namespace: ""
  # Makes that namespace, with the label that allows them.
  createNamespace: false
  # Add SYS_ADMIN on nodes whose kernel.perf_event_paranoid is above 2, as Debian's is.
  capabilities:
    [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, SYS_RESOURCE, IPC_LOCK]
  # Or RuntimeDefault, if yours allows bpf and perf_event_open with those. Not every one does.
  seccompProfile: Unconfined
  # The language runtimes that it reads: all, none, or some of cpython, go, hotspot, perfmap and v8.
  runtimes: [all]
  # Also profiles the time that threads spend blocked.
  offCpu: false
  relabelConfigs: []
  resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 256Mi}}
  tolerations: [{operator: Exists}]
  nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
