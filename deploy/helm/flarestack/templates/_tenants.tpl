{{/* The mistakes in `tenants` that a schema cannot see. */}}
{{- define "flarestack.checkTenants" -}}
{{- $names := dict -}}
{{- $owners := dict -}}
{{- $variables := dict -}}
{{- range $tenant := .Values.tenants -}}
  {{- if hasKey $names .name }}{{ fail (printf "tenants: %s is listed twice" .name) }}{{ end -}}
  {{- $_ := set $names .name true -}}
  {{- range .namespaces -}}
    {{- if hasKey $owners . -}}
      {{- fail (printf "tenants: the namespace %s belongs to both %s and %s" . (get $owners .) $tenant.name) -}}
    {{- end -}}
    {{- $_ := set $owners . $tenant.name -}}
  {{- end -}}
  {{- if and .tokenSecret (not $.Values.auth.enabled) -}}
    {{- fail (printf "tenants: %s has a tokenSecret, which protects nothing without auth.enabled" .name) -}}
  {{- end -}}
  {{- if and .recordedMetrics (not (include "flarestack.tokenKeys" . | fromYaml).read) -}}
    {{- fail (printf "tenants: recordedMetrics of %s needs a tokenSecret with a read token" .name) -}}
  {{- end -}}
  {{- if and .grafanaDataSource $.Values.auth.enabled -}}
    {{- if not (include "flarestack.tokenKeys" . | fromYaml).read -}}
      {{- fail (printf "tenants: the data source of %s needs a tokenSecret with a read token" .name) -}}
    {{- end -}}
    {{- $variable := include "flarestack.tokenVariable" .name -}}
    {{- if hasKey $variables $variable -}}
      {{- fail (printf "tenants: the data sources of %s and %s would share %s" (get $variables $variable) .name $variable) -}}
    {{- end -}}
    {{- $_ := set $variables $variable .name -}}
  {{- end -}}
{{- end -}}
{{- with .Values.defaultTenant -}}
  {{- if not (hasKey $names .) }}{{ fail (printf "defaultTenant: %s is not among the tenants" .) }}{{ end -}}
{{- end -}}
{{- end }}

{{/*
The last rules of a collector: they give each profile the tenant of its namespace, whatever came
before, and drop it if there is none. Takes "root", and the "label" that holds the namespace.
*/}}
{{- define "flarestack.tenantRules" -}}
{{- with .root.Values.tenants -}}
- {target_label: __tenant_id__, replacement: {{ quote $.root.Values.defaultTenant }}}
{{- range . }}
{{- if .namespaces }}
- source_labels: [{{ $.label }}]
  regex: {{ join "|" .namespaces | quote }}
  target_label: __tenant_id__
  replacement: {{ quote .name }}
{{- end }}
{{- end }}
- {action: keep, source_labels: [__tenant_id__], regex: .+}
{{- end }}
{{- end }}

{{/* How a collector reaches the Service. */}}
{{- define "flarestack.tokenVolume" -}}
{{- if .Values.auth.enabled -}}
- name: token
  secret:
    secretName: {{ include "flarestack.secretName" . | quote }}
    defaultMode: 0440
    items: [{key: write-token, path: token}]
{{- end }}
{{- end }}
