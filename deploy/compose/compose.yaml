# Flarestack's separate services on one machine, at http://127.0.0.1:4040. See docs/deploy.md.
#
#   docker compose up
#   docker compose --profile grafana --profile agent up

name: flarestack

x-locked: &locked
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges"]
  restart: unless-stopped
  logging:
    options: {max-size: 10m}

x-flarestack: &flarestack
  <<: *locked
  image: flarestack:compose
  # The service `setup` builds it.
  pull_policy: never
  tmpfs: ["/tmp:mode=1777"]
  # --memory-limit follows, as 80% of this.
  mem_limit: 1g
  stop_grace_period: 40s

x-server: &server
  <<: *flarestack
  # An executable reads the variables of the flags that it has.
  env_file: &flags [config/flags.env]
  environment:
    FLARESTACK_LISTEN: ":4040"
    FLARESTACK_BUCKET: s3://profiles?endpoint=http://minio:9000
    FLARESTACK_METASTORE: metastore-1:4040,metastore-2:4040,metastore-3:4040
    FLARESTACK_SEGMENT_WRITERS: segment-writer:4040
    FLARESTACK_QUERY_BACKENDS: query-backend:4040
    FLARESTACK_RAFT_PEERS: 1=metastore-1:4143,2=metastore-2:4143,3=metastore-3:4143
    FLARESTACK_RAFT_LISTEN: ":4143"
    FLARESTACK_DATA_DIR: /var/lib/flarestack
    FLARESTACK_CLUSTER_SECRET_FILE: /secrets/cluster-secret
    FLARESTACK_MULTITENANCY: "true"
    FLARESTACK_ALLOWED_HOSTS: ${ALLOWED_HOSTS:-gateway,host.docker.internal}
    FLARESTACK_OVERRIDES_FILE: /etc/flarestack/overrides.yaml
    FLARESTACK_RETENTION: ${RETENTION:-100d}
    AWS_SHARED_CREDENTIALS_FILE: /secrets/aws-credentials
  volumes:
    - &secrets secrets:/secrets:ro
    - &config ./config:/etc/flarestack:ro,z
  healthcheck: &health
    test: [CMD, flarestack, ready, --timeout=4s]
    interval: 5s
    timeout: 5s
    start_period: 2m
  depends_on:
    minio: &healthy {condition: service_healthy}

x-metastores: &metastores
  metastore-1: *healthy
  metastore-2: *healthy
  metastore-3: *healthy

services:
  # The one address: writes go to the distributor, and the rest to the query-frontend.
  gateway:
    <<: *locked
    image: docker.io/library/haproxy:3.0.11-alpine
    command: [haproxy, -W, -db, -f, /etc/gateway/gateway.cfg]
    environment:
      DISTRIBUTOR: distributor:4040
      QUERY_FRONTEND: query-frontend:4040
      DEFAULT_TENANT: anonymous
    ports: ["127.0.0.1:${PORT:-4040}:4040"]
    volumes:
      - ../helm/flarestack/files/gateway.cfg:/etc/gateway/gateway.cfg:ro,z
      - ../helm/flarestack/files/write-paths.txt:/etc/gateway/write-paths.txt:ro,z
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:4040/gateway/ready"]
    depends_on: {distributor: *healthy, query-frontend: *healthy}

  distributor:
    <<: *server
    command: [flarestack-distributor]
    depends_on: {segment-writer: *healthy}

  segment-writer:
    <<: *server
    command: [flarestack-segment-writer]
    depends_on: *metastores

  metastore-1:
    <<: *server
    command: [flarestack-metastore, --raft-id=1]
    volumes: [*secrets, *config, "metastore-1:/var/lib/flarestack"]

  metastore-2:
    <<: *server
    command: [flarestack-metastore, --raft-id=2]
    volumes: [*secrets, *config, "metastore-2:/var/lib/flarestack"]

  metastore-3:
    <<: *server
    command: [flarestack-metastore, --raft-id=3]
    volumes: [*secrets, *config, "metastore-3:/var/lib/flarestack"]

  compaction-worker:
    <<: *server
    command: [flarestack-compaction-worker]
    depends_on: *metastores

  query-backend:
    <<: *server
    command: [flarestack-query-backend]
    depends_on: *metastores

  query-frontend:
    <<: *server
    command: [flarestack-query-frontend]
    depends_on: {query-backend: *healthy}

  # Builds the image, and on the first run makes the stack's secrets and its bucket.
  setup:
    <<: *flarestack
    build: ../..
    pull_policy: build
    restart: "no"
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE]
    command: [sh, /setup.sh]
    volumes: ["./setup.sh:/setup.sh:ro,z", "secrets:/secrets", "minio:/data"]

  minio:
    <<: *locked
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    command: [server, /data, --quiet, --certs-dir=/tmp/certs]
    user: "65534:65534"
    environment:
      HOME: /tmp
      MINIO_ROOT_USER_FILE: /secrets/minio-user
      MINIO_ROOT_PASSWORD_FILE: /secrets/minio-password
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    tmpfs: ["/tmp:mode=1777"]
    volumes: [*secrets, "minio:/data"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:9000/minio/health/cluster"]
    depends_on:
      setup: {condition: service_completed_successfully}

  # Its targets are at http://127.0.0.1:7070/targets.
  scraper:
    <<: *flarestack
    command:
      - flarestack-scraper
      - --listen=:7070
      - --scrape-config=/etc/flarestack/scrape-jobs.yaml
      - --url=http://gateway:4040
    mem_limit: 256m
    ports: ["127.0.0.1:${SCRAPER_PORT:-7070}:7070"]
    volumes: [*config]
    healthcheck:
      <<: *health
      test: [CMD, flarestack, ready, --timeout=4s, "--url=http://127.0.0.1:7070"]
    depends_on: {gateway: *healthy}

  # The example service, twice: version 1.0 pushes its profiles, and the slower 1.1 is scraped.
  shop:
    <<: *flarestack
    command: [example-shop, "http://gateway:4040", "1.0"]
    mem_limit: 64m
    # As process 1, it would ignore SIGTERM.
    stop_signal: SIGKILL
    depends_on: {gateway: *healthy}

  shop-scraped:
    <<: *flarestack
    command: [example-shop, ":6060", "1.1"]
    mem_limit: 64m
    stop_signal: SIGKILL
    depends_on: {gateway: *healthy}

  # Profiles every process of this machine.
  agent:
    <<: *flarestack
    profiles: [agent]
    command: [flarestack-agent, "--url=http://gateway:4040"]
    env_file: *flags
    user: "0:0"
    pid: host
    cgroup: host
    # For the machine's name.
    uts: host
    # Add SYS_ADMIN if kernel.perf_event_paranoid is above 2, as on Debian.
    cap_add:
      [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, SYS_RESOURCE, IPC_LOCK]
    # The default profiles may forbid BPF, and reading other containers' processes.
    security_opt: ["no-new-privileges", "seccomp=unconfined", "apparmor=unconfined"]
    mem_limit: 256m
    healthcheck:
      <<: *health
      test: [CMD, flarestack, ready, --timeout=4s, "--url=http://127.0.0.1:4046"]
    depends_on: {gateway: *healthy}

  # At http://127.0.0.1:3000, with no sign-in.
  grafana:
    <<: *locked
    profiles: [grafana]
    image: docker.io/grafana/grafana:11.4.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    tmpfs: ["/tmp:mode=1777"]
    volumes:
      - ./grafana-data-source.yaml:/etc/grafana/provisioning/datasources/flarestack.yaml:ro,z
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on: {gateway: *healthy}

volumes:
  grafana:
  metastore-1:
  metastore-2:
  metastore-3:
  minio:
  secrets:
