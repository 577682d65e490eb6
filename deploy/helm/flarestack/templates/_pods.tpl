{{/* What all pods share. A "part" here also has "values". */}}

{{- define "flarestack.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* The flags that every executable takes, then the part's own. */}}
{{- define "flarestack.commonArgs" -}}
{{- $quantity := .values.resources.limits.memory -}}
{{- $unit := get (dict "M" 1000000 "G" 1000000000 "Mi" 1048576 "Gi" 1073741824) (regexFind "[A-Za-z]+" $quantity) -}}
{{- $mebibytes := divf (mulf (regexFind "[0-9.]+" $quantity) $unit 0.8) 1048576 | floor | int -}}
{{- $least := get (dict "single" 128 "agent" 64) .name | default 32 -}}
{{- if lt $mebibytes $least -}}
{{- fail (printf "%s.resources.limits.memory must be at least %dMi" (include "flarestack.key" .name) (div (mul $least 5) 4)) -}}
{{- end -}}
- --memory-limit={{ $mebibytes }}MiB
- --metrics-listen=:9464
- --log-level={{ .root.Values.logLevel }}
{{- range .values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* "annotations" is optional. */}}
{{- define "flarestack.podMetadata" -}}
metadata:
  labels:
    {{- merge (include "flarestack.selector" . | fromYaml) (.values.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with merge (.annotations | default dict) (.values.podAnnotations | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "flarestack.podSettings" -}}
{{- /* A Service's variables would begin with FLARESTACK_, as flags do. */ -}}
enableServiceLinks: false
terminationGracePeriodSeconds: {{ add 50 .root.Values.shutdownDelaySeconds }}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with pick .values "nodeSelector" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "flarestack.spread" -}}
{{- if not (hasKey .values "topologySpreadConstraints") -}}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "flarestack.selector" $ | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "flarestack.restrictedPod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  fsGroup: 65534
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "flarestack.restrictedContainer" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Only a process that no longer listens is restarted: not being ready is for waiting out. */}}
{{- define "flarestack.lifeProbes" -}}
startupProbe:
  tcpSocket: {port: {{ . }}}
  periodSeconds: 2
  failureThreshold: 300
livenessProbe:
  tcpSocket: {port: {{ . }}}
  periodSeconds: 20
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* More items for a list, such as extraEnv. */}}
{{- define "flarestack.more" -}}
{{- with . }}{{ toYaml . }}{{ end -}}
{{- end }}

{{/* The start of a Deployment's spec. With autoscaling, the number is not the chart's to set. */}}
{{- define "flarestack.deploymentSettings" -}}
{{- if not .values.autoscaling.enabled }}
replicas: {{ .values.replicas }}
{{- end }}
minReadySeconds: 3
strategy:
  rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
{{- end }}

{{/* A part's disruption budget and, if it has one, its autoscaler. */}}
{{- define "flarestack.scaling" -}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "flarestack.metadata" . }}
spec:
  maxUnavailable: 1
  {{- if ne .name "metastore" }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "flarestack.selector" . | nindent 6 }}
{{- $scaling := .values.autoscaling | default dict }}
{{- if $scaling.enabled }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
{{- fail (printf "%s.autoscaling.minReplicas is more than maxReplicas" (include "flarestack.key" .name)) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "flarestack.metadata" . }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "flarestack.partName" . }}}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $scaling.cpuPercent }}}
{{- end }}
{{- end }}

{{/* A name for each of a part's pods. "ports" maps names to numbers. */}}
{{- define "flarestack.headless" -}}
---
apiVersion: v1
kind: Service
{{ include "flarestack.metadata" . }}
spec:
  clusterIP: None
  {{- if eq .name "metastore" }}
  # No replica is ready before they have found each other.
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "flarestack.selector" . | nindent 4 }}
  ports:
    {{- /* Calls between services are under their own TLS, which a mesh must leave alone. */}}
    {{- range $name, $port := .ports }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}, appProtocol: {{ ternary "http" "tcp" (eq $name "metrics") }}}
    {{- end }}
{{- end }}
