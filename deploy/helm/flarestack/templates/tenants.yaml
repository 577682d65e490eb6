{{- include "flarestack.checkTenants" . }}
{{- $overrides := dict }}
{{- $names := list }}
{{- $sources := list }}
{{- range .Values.tenants }}
{{- $names = append $names .name }}
{{- $own := deepCopy (.limits | default dict) }}
{{- if hasKey . "retention" }}{{ $_ := set $own "retention_period" .retention }}{{ end }}
{{- if $own }}{{ $_ := set $overrides .name $own }}{{ end }}
{{- if .grafanaDataSource }}{{ $sources = append $sources .name }}{{ end }}
{{- end }}
# The servers read both files again when they change.
apiVersion: v1
kind: ConfigMap
{{ include "flarestack.metadata" (dict "root" $ "suffix" "config") }}
data:
  overrides.yaml: |
    {{- dict "defaults" .Values.limits "overrides" $overrides | toYaml | nindent 4 }}
  tokens.yaml: |
    tokens:
      - {name: admin, role: admin, tenants: ["*"], token_file: admin-token}
      - {name: write, role: write, tenants: {{ $names | default (list "anonymous") | toJson }}, token_file: write-token}
      {{- range $tenant := .Values.tenants }}
      {{- range $role, $_ := include "flarestack.tokenKeys" $tenant | fromYaml }}
      - {name: {{ $tenant.name }}-{{ $role }}, role: {{ $role }}, tenants: [{{ quote $tenant.name }}], token_file: tenant-{{ $tenant.name }}-{{ $role }}}
      {{- end }}
      {{- end }}
{{- with $sources }}
---
# For the sidecar of Grafana's chart. Grafana fills in each token from its own environment.
apiVersion: v1
kind: ConfigMap
{{ include "flarestack.metadata" (dict "root" $ "suffix" "data-sources") }}
    grafana_datasource: "1"
data:
  {{ $.Release.Namespace }}-{{ include "flarestack.name" $ }}.yaml: |
    apiVersion: 1
    datasources:
      {{- range . }}
      - name: {{ printf "%s (%s)" (include "flarestack.name" $) . | quote }}
        type: grafana-pyroscope-datasource
        access: proxy
        url: {{ include "flarestack.url" $ }}
        jsonData:
          httpHeaderName1: X-Scope-OrgID
          {{- if $.Values.auth.enabled }}
          httpHeaderName2: Authorization
          {{- end }}
        secureJsonData:
          httpHeaderValue1: {{ quote . }}
          {{- if $.Values.auth.enabled }}
          httpHeaderValue2: {{ printf "Bearer ${%s}" (include "flarestack.tokenVariable" .) | quote }}
          {{- end }}
      {{- end }}
{{- end }}
