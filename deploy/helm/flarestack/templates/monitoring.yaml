{{- $root := dict "root" $ }}
{{- with .Values.monitoring }}
{{- if .serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "flarestack.metadata" $root }}
    {{- include "flarestack.more" .labels | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: {{ list $.Release.Namespace (include "flarestack.namespace" (dict "root" $ "name" "agent")) | uniq | toJson }}
  selector:
    matchLabels:
      {{- include "flarestack.selector" $root | nindent 6 }}
  endpoints:
    - port: metrics
      # Some metrics have a label "service" of their own, which the target's would displace.
      honorLabels: true
{{- end }}
{{- if .alertRules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "flarestack.metadata" $root }}
    {{- include "flarestack.more" .labels | nindent 4 }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | required "files/alerts.yaml is missing" | nindent 2 }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "flarestack.metadata" (dict "root" $ "suffix" "dashboard") }}
    grafana_dashboard: "1"
data:
  flarestack.json: {{ $.Files.Get "files/dashboard.json" | required "files/dashboard.json is missing" | quote }}
{{- end }}
{{- end }}
{{- range .Values.tenants }}
{{- if .recordedMetrics }}
{{- $suffix := printf "%s-%s" (regexReplaceAll "[^a-z0-9]" (lower .name) "-") (sha256sum .name | trunc 6) }}
---
# A ServiceMonitor would scrape each pod behind the Service, and so store every step several times.
apiVersion: monitoring.coreos.com/v1alpha1
kind: ScrapeConfig
{{ include "flarestack.metadata" (dict "root" $ "suffix" $suffix) }}
    {{- include "flarestack.more" $.Values.monitoring.labels | nindent 4 }}
spec:
  metricsPath: /recorded/metrics
  scrapeInterval: 30s
  authorization:
    credentials:
      name: {{ quote .tokenSecret.name }}
      key: {{ (include "flarestack.tokenKeys" . | fromYaml).read | quote }}
  staticConfigs:
    - targets: [{{ include "flarestack.url" $ | trimPrefix "http://" | quote }}]
      labels: {tenant: {{ quote .name }}}
{{- end }}
{{- end }}
