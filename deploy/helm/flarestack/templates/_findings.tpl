{{/* Regressions, cost and links to traces: the settings of whichever server answers queries. */}}

{{/* The Secrets with tokens for the servers that it calls, by the name of their flags. */}}
{{- define "flarestack.outboundSecrets" -}}
{{- with .Values.regressions.webhook.tokenSecret }}
regression-webhook: {{ quote . }}
{{- end }}
{{- with .Values.regressions.prometheus.tokenSecret }}
prometheus: {{ quote . }}
{{- end }}
{{- end }}

{{- define "flarestack.findingArgs" -}}
{{- $own := .Values.regressions -}}
{{- if and $own.webhook.url (not (regexMatch "[1-9]" (toString $own.interval))) -}}
  {{- fail "regressions.webhook needs a regressions.interval" -}}
{{- end -}}
{{- if and $own.prometheus.requestCounter (not $own.prometheus.url) -}}
  {{- fail "regressions.prometheus.requestCounter needs a url" -}}
{{- end -}}
{{- if and .Values.tenants $own.prometheus.url (not $own.prometheus.tenants) -}}
  {{- fail "regressions.prometheus.tenants must say what keeps the tenants' counters apart" -}}
{{- end -}}
{{- $flags := dict
  "regression-interval" (toString $own.interval)
  "regression-min-increase" $own.minIncrease
  "version-labels" (join "," $own.versionLabels)
  "regression-webhook" $own.webhook.url
  "regression-webhook-format" $own.webhook.format
  "prometheus-url" $own.prometheus.url
  "prometheus-tenants" $own.prometheus.tenants
  "request-counter" $own.prometheus.requestCounter
  "price-core-hour" (float64 .Values.cost.coreHour)
  "price-gib-hour" (float64 .Values.cost.gibHour)
  "currency" .Values.cost.currency
  "own-code" .Values.cost.ownCode
  "trace-url" .Values.traceUrl
-}}
{{- range $name, $_ := include "flarestack.outboundSecrets" . | fromYaml -}}
  {{- $_ := set $flags (print $name "-token-file") (printf "/etc/flarestack/%s/token" $name) -}}
{{- end -}}
{{- range $name, $value := $flags }}
{{- if $value }}
- {{ printf "--%s=%v" $name $value | quote }}
{{- end }}
{{- end }}
{{- end }}
