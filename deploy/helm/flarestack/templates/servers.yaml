apiVersion: v1
kind: ServiceAccount
{{ include "flarestack.metadata" (dict "root" $) }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- if eq .Values.mode "microservices" }}
---
# For the pods that face clients, which get no role for the bucket.
apiVersion: v1
kind: ServiceAccount
{{ include "flarestack.metadata" (dict "root" $ "suffix" "front") }}
automountServiceAccountToken: false
{{- end }}

{{- range $name, $server := include "flarestack.servers" . | fromYaml }}
{{- $values := get $.Values (include "flarestack.key" $name) }}
{{- $ports := dict "http" $server.port "metrics" 9464 }}
{{- if eq $name "metastore" }}{{ $_ := set $ports "raft" 4143 }}{{ end }}
{{- $part := dict "root" $ "name" $name "server" $server "values" $values "ports" $ports }}
{{- $stateful := has "volume" $server.needs }}
---
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $stateful }}
{{ include "flarestack.metadata" $part }}
spec:
  {{- if $stateful }}
  replicas: {{ $values.replicas | default 1 }}
  serviceName: {{ include "flarestack.partName" $part }}
  # A new cluster forms only once all its replicas have started.
  podManagementPolicy: Parallel
  {{- if eq $name "metastore" }}
  minReadySeconds: 5
  # A replica that was removed must come back empty.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Delete}
  {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $values.persistence.size }}}}
        {{- with $values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- else }}
  {{- include "flarestack.deploymentSettings" $part | trim | nindent 2 }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "flarestack.selector" $part | nindent 6 }}
  template:
    {{- include "flarestack.serverPod" $part | nindent 4 }}
{{ include "flarestack.headless" $part }}
{{- if ne $name "single" }}
{{ include "flarestack.scaling" $part }}
{{- end }}
{{- end }}
