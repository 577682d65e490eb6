{{/* Names and labels. A "part" is (dict "root" $ "name" "query-backend"). */}}

{{/* Short enough for the longest suffix and a StatefulSet's revision. */}}
{{- define "flarestack.name" -}}
{{- $name := ternary .Release.Name (printf "%s-flarestack" .Release.Name) (contains "flarestack" .Release.Name) -}}
{{- if gt (len $name) 40 -}}
{{- $name = printf "%s-%s" (trunc 33 $name | trimSuffix "-") (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "flarestack.partName" -}}
{{ include "flarestack.name" .root }}-{{ .name }}
{{- end }}

{{- define "flarestack.partHost" -}}
{{ include "flarestack.partName" . }}.{{ .root.Release.Namespace }}.svc.{{ .root.Values.clusterDomain }}
{{- end }}

{{- define "flarestack.url" -}}
http://{{ include "flarestack.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}:{{ .Values.service.port }}
{{- end }}

{{/* The key of a part's values. */}}
{{- define "flarestack.key" -}}
{{ . | camelcase | untitle }}
{{- end }}

{{- define "flarestack.selector" -}}
app.kubernetes.io/name: flarestack
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .name }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "flarestack.labels" -}}
{{ include "flarestack.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "flarestack.namespace" -}}
{{ ternary .root.Values.agent.namespace "" (eq (.name | default "") "agent") | default .root.Release.Namespace }}
{{- end }}

{{/* The metadata of a part's objects. "suffix" is optional. */}}
{{- define "flarestack.metadata" -}}
metadata:
  name: {{ compact (list (include "flarestack.name" .root) .name .suffix) | join "-" }}
  namespace: {{ include "flarestack.namespace" . | quote }}
  labels:
    {{- include "flarestack.labels" . | nindent 4 }}
{{- end }}

{{- define "flarestack.secretName" -}}
{{ .Values.internalSecret.existingSecret | default (printf "%s-internal" (include "flarestack.name" .)) }}
{{- end }}

{{/* The variable by which Grafana gets a tenant's read token. */}}
{{- define "flarestack.tokenVariable" -}}
FLARESTACK_TOKEN_{{ regexReplaceAll "[^A-Z0-9]" (upper .) "_" }}
{{- end }}

{{/* Where each role's token is in a tenant's Secret. */}}
{{- define "flarestack.tokenKeys" -}}
{{- with .tokenSecret }}{{ .keys | default (dict "write" "write" "read" "read") | toYaml }}{{ end -}}
{{- end }}

{{/*
The servers of this mode: each one's port, what it needs, and whom it calls. Its flags, mounts and
NetworkPolicy follow from that.
*/}}
{{- define "flarestack.servers" -}}
{{- if eq .Values.mode "single" }}
single: {port: 4040, needs: [volume, bucket, tenants, overrides, findings, instances], calls: []}
{{- else }}
query-frontend: {port: 4040, needs: [tenants, overrides, delay, findings, instances], calls: [metastore, query-backend]}
distributor: {port: 4041, needs: [tenants, overrides, delay], calls: [metastore, segment-writer]}
segment-writer: {port: 4042, needs: [bucket, delay], calls: [metastore]}
metastore: {port: 4043, needs: [volume, bucket, overrides], calls: []}
compaction-worker: {port: 4044, needs: [bucket, instances], calls: [metastore]}
query-backend: {port: 4045, needs: [bucket, delay], calls: [metastore]}
{{- end }}
{{- end }}

{{/* The part behind the Service. */}}
{{- define "flarestack.entry" -}}
{{ ternary "single" "gateway" (eq .Values.mode "single") }}
{{- end }}
