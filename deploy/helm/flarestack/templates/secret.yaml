{{- if not .Values.internalSecret.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "flarestack.secretName" .)).data | default dict }}
{{- $data := dict }}
{{- range list "cluster-secret" "admin-token" "write-token" }}
{{- $_ := set $data . (get $kept . | default (randAlphaNum 48 | b64enc)) }}
{{- end }}
apiVersion: v1
kind: Secret
{{ include "flarestack.metadata" (dict "root" $ "suffix" "internal") }}
  annotations:
    # It outlives `helm uninstall`, as the volumes do.
    helm.sh/resource-policy: keep
data:
  {{- toYaml $data | nindent 2 }}
{{- $agent := dict "root" $ "name" "agent" }}
{{- if and .Values.agent.enabled (ne (include "flarestack.namespace" $agent) .Release.Namespace) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "flarestack.secretName" . }}
  namespace: {{ include "flarestack.namespace" $agent | quote }}
  labels:
    {{- include "flarestack.labels" $agent | nindent 4 }}
data:
  {{- pick $data "write-token" | toYaml | nindent 2 }}
{{- end }}
{{- end }}
