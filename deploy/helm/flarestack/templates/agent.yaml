{{- if .Values.agent.enabled }}
{{- $values := .Values.agent }}
{{- $rules := include "flarestack.tenantRules" (dict "root" $ "label" "__meta_kubernetes_namespace") }}
{{- $rules = printf "%s\n%s" (include "flarestack.more" $values.relabelConfigs) $rules | trim }}
{{- $part := dict "root" $ "name" "agent" "values" $values "ports" (dict "metrics" 9464) }}
{{- if $values.createNamespace }}
{{- if eq (include "flarestack.namespace" $part) .Release.Namespace }}
{{- fail "agent.createNamespace needs an agent.namespace that is not the release's" }}
{{- end }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $values.namespace }}
  labels:
    {{- include "flarestack.labels" $part | nindent 4 }}
    {{- range list "enforce" "warn" "audit" }}
    pod-security.kubernetes.io/{{ . }}: privileged
    {{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "flarestack.metadata" $part }}
{{ include "flarestack.podReader" $part }}
---
apiVersion: v1
kind: ConfigMap
{{ include "flarestack.metadata" $part }}
data:
  relabel.yaml: |
    relabel_configs:
      {{- $rules | default "[]" | nindent 6 }}
---
apiVersion: apps/v1
kind: DaemonSet
{{ include "flarestack.metadata" $part }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- include "flarestack.selector" $part | nindent 6 }}
  template:
    {{- $fields := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
    {{- if not $fields }}
    {{- $_ := set $part "annotations" (dict "container.apparmor.security.beta.kubernetes.io/agent" "unconfined") }}
    {{- end }}
    {{- include "flarestack.podMetadata" $part | nindent 4 }}
    spec:
      serviceAccountName: {{ include "flarestack.partName" $part }}
      # It reads each process's files through /proc, and so mounts nothing of the host.
      hostPID: true
      {{- include "flarestack.podSettings" $part | nindent 6 }}
      containers:
        - name: agent
          {{- include "flarestack.image" . | nindent 10 }}
          command: [flarestack-agent]
          args:
            - --url={{ include "flarestack.url" . }}
            - --kubernetes
            - --runtimes={{ join "," $values.runtimes }}
            {{- if $values.offCpu }}
            - --off-cpu
            {{- end }}
            - --spill-dir=/tmp/spill
            - --relabel-config=/etc/flarestack/agent/relabel.yaml
            {{- if .Values.auth.enabled }}
            - --token-file=/etc/flarestack/token/token
            {{- end }}
            {{- include "flarestack.commonArgs" $part | nindent 12 }}
          env:
            - name: FLARESTACK_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- include "flarestack.more" $values.extraEnv | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9464}
          {{- include "flarestack.lifeProbes" "metrics" | nindent 10 }}
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            # Kubernetes gives capabilities to no other user.
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: {{ toJson $values.capabilities }}}
            seccompProfile: {type: {{ $values.seccompProfile }}}
            {{- if $fields }}
            # The default profile forbids reading other containers' processes.
            appArmorProfile: {type: Unconfined}
            {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/flarestack/agent, readOnly: true}
            {{- if .Values.auth.enabled }}
            - {name: token, mountPath: /etc/flarestack/token, readOnly: true}
            {{- end }}
            {{- include "flarestack.more" $values.extraVolumeMounts | nindent 12 }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: config
          configMap: {name: {{ include "flarestack.partName" $part }}}
        {{- include "flarestack.tokenVolume" . | nindent 8 }}
        {{- include "flarestack.more" $values.extraVolumes | nindent 8 }}
{{ include "flarestack.headless" $part }}
{{- end }}
