{{/* Where the scraper looks: {everywhere: true}, or {names: [...]}, which may be empty. */}}
{{- define "flarestack.scrapedNamespaces" -}}
{{- $names := .Values.scraper.namespaces -}}
{{- if and .Values.tenants (not .Values.defaultTenant) -}}
  {{- $owned := list -}}
  {{- range .Values.tenants }}{{ $owned = concat $owned (.namespaces | default list) }}{{ end -}}
  {{- range $names -}}
    {{- if not (has . $owned) -}}
      {{- fail (printf "scraper.namespaces: %s is no tenant's, and there is no defaultTenant" .) -}}
    {{- end -}}
  {{- end -}}
names: {{ $names | default $owned | toJson }}
{{- else if $names -}}
names: {{ toJson $names }}
{{- else -}}
everywhere: true
{{- end -}}
{{- end }}

{{- define "flarestack.podJob" -}}
{{- $where := include "flarestack.scrapedNamespaces" . | fromYaml -}}
{{- $pod := "__meta_kubernetes_pod" -}}
{{- $note := "__meta_kubernetes_pod_annotation_flarestack" -}}
{{- if or $where.everywhere $where.names -}}
- job_name: pods
  scrape_interval: {{ .Values.scraper.interval }}
  kubernetes_sd_configs:
    - role: pod
      {{- with $where.names }}
      namespaces: {names: {{ toJson . }}}
      {{- end }}
      {{- if eq .Values.scraper.kind "DaemonSet" }}
      selectors: [{role: pod, field: spec.nodeName=__NODE_NAME__}]
      {{- end }}
  relabel_configs:
    - {action: keep, source_labels: [{{ $note }}_scrape, {{ $pod }}_phase], regex: true;Running}
    # The declared port that has the annotation's name or number.
    - {target_label: __wanted, replacement: pprof}
    - {source_labels: [{{ $note }}_port], regex: (.+), target_label: __wanted}
    - {source_labels: [{{ $pod }}_container_port_name], target_label: __port}
    - {source_labels: [__wanted, {{ $pod }}_container_port_number], regex: '\d+;(\d+)', target_label: __port}
    - {action: keepequal, source_labels: [__wanted], target_label: __port}
    # All five profiles, or those that are listed.
    - action: keep
      source_labels: [__name__, {{ $note }}_profiles]
      regex: '\w+;|process_cpu;.*\bcpu\b.*{{ range list "memory" "goroutine" "block" "mutex" }}|{{ . }};.*\b{{ . }}\b.*{{ end }}'
    - source_labels: [{{ $note }}_path_prefix, __profile_path__]
      regex: (/[\w./-]*?)/?;(.*)
      target_label: __profile_path__
      replacement: ${1}${2}
    # The last of these that the pod has names the service.
    {{- range list (print $pod "_container_name") (print $pod "_label_app") (print $pod "_label_app_kubernetes_io_name") (print $note "_service") }}
    - {source_labels: [{{ . }}], regex: (.+), target_label: service.name}
    {{- end }}
    # By the names that the agent gives them.
    - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
    - {source_labels: [{{ $pod }}_name], target_label: pod}
    - {source_labels: [{{ $pod }}_container_name], target_label: container}
    - {source_labels: [{{ $pod }}_node_name], target_label: node}
    {{- include "flarestack.more" .Values.scraper.relabelConfigs | nindent 4 }}
    {{- include "flarestack.tenantRules" (dict "root" . "label" "__meta_kubernetes_namespace") | nindent 4 }}
{{- end }}
{{- end }}

{{/* Lets a part list and watch pods: in the namespace "within", or else in all. */}}
{{- define "flarestack.podReader" -}}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "within") -}}
{{- $metadata := dict "name" (printf "%s:%s" .root.Release.Namespace (include "flarestack.partName" .)) -}}
{{- $_ := set $metadata "labels" (include "flarestack.labels" . | fromYaml) -}}
{{- with .within }}{{ $_ := set $metadata "namespace" . }}{{ end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $metadata.name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "flarestack.partName" . }}
    namespace: {{ include "flarestack.namespace" . | quote }}
{{- end }}
