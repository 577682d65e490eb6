apiVersion: v2
name: flarestack
description: Continuous profiling for many teams, in one pod or as microservices on S3
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [profiling, pprof, pyroscope, opentelemetry, ebpf]
