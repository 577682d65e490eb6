{{- if .Values.networkPolicy.enabled }}
{{- $servers := include "flarestack.servers" . | fromYaml }}
{{- $parts := append (keys $servers) (include "flarestack.entry" .) }}
{{- $collectors := list }}
{{- range list "scraper" "agent" }}
{{- if (get $.Values .).enabled }}{{ $collectors = append $collectors . }}{{ end }}
{{- end }}

{{- range $name := concat $parts $collectors | uniq | sortAlpha }}
{{- $part := dict "root" $ "name" $name }}
{{- $callers := ternary (list "gateway") list (has $name (list "distributor" "query-frontend")) }}
{{- range $caller, $server := $servers }}
{{- if has $name $server.calls }}{{ $callers = append $callers $caller }}{{ end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "flarestack.metadata" $part }}
spec:
  podSelector:
    matchLabels:
      {{- include "flarestack.selector" $part | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if eq $name (include "flarestack.entry" $) }}
    - ports: [{port: http}]
      {{- with $.Values.networkPolicy.clients }}
      from:
        {{- toYaml . | nindent 8 }}
        {{- range $collectors }}
        {{- $collector := dict "root" $ "name" . }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ include "flarestack.namespace" $collector | quote }}}
          podSelector:
            matchLabels:
              {{- include "flarestack.selector" $collector | nindent 14 }}
        {{- end }}
      {{- end }}
    {{- end }}
    {{- with $callers }}
    - ports: [{port: http}]
      from:
        {{- range . }}
        - podSelector:
            matchLabels:
              {{- include "flarestack.selector" (dict "root" $ "name" .) | nindent 14 }}
        {{- end }}
    {{- end }}
    {{- if eq $name "metastore" }}
    - ports: [{port: http}, {port: raft}]
      from:
        - podSelector:
            matchLabels:
              {{- include "flarestack.selector" $part | nindent 14 }}
    {{- end }}
    {{- if and (ne $name "gateway") $.Values.networkPolicy.monitoring }}
    - ports: [{port: metrics}]
      from:
        {{- toYaml $.Values.networkPolicy.monitoring | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
