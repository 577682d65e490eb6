{{/* The pod of a server. A "part" here also has "server", its row of flarestack.servers. */}}

{{- define "flarestack.serverArgs" -}}
{{- $values := .root.Values -}}
{{- $needs := .server.needs -}}
- --listen=:{{ .server.port }}
{{- if has "volume" $needs }}
- --data-dir=/var/lib/flarestack
- --retention={{ $values.retention }}
{{- end }}
{{- if and (has "bucket" $needs) $values.bucket.url }}
- {{ printf "--bucket=%s" $values.bucket.url | quote }}
{{- end }}
{{- if has "overrides" $needs }}
- --overrides-file=/etc/flarestack/config/overrides.yaml
{{- end }}
{{- if and (has "tenants" $needs) $values.tenants }}
- --multitenancy
{{- end }}
{{- if and (has "tenants" $needs) $values.auth.enabled }}
- --tokens-file=/etc/flarestack/access/tokens.yaml
{{- end }}
{{- if has "delay" $needs }}
- --shutdown-delay={{ $values.shutdownDelaySeconds }}s
{{- end }}
{{- if has "findings" $needs }}
{{- include "flarestack.findingArgs" .root }}
{{- end }}
{{- if and (has "instances" $needs) $values.instanceLabels }}
- {{ printf "--instance-labels=%s" (join "," $values.instanceLabels) | quote }}
{{- end }}
{{- if ne .name "single" }}
- --cluster-secret-file=/etc/flarestack/cluster/secret
{{- end }}
{{- $servers := include "flarestack.servers" .root | fromYaml }}
{{- range .server.calls }}
- --{{ . }}{{ if ne . "metastore" }}s{{ end }}={{ include "flarestack.partHost" (dict "root" $.root "name" .) }}:{{ (get $servers .).port }}
{{- end }}
{{- if eq .name "distributor" }}
- --distributors={{ ternary .values.autoscaling.minReplicas .values.replicas .values.autoscaling.enabled }}
{{- end }}
{{- if eq .name "metastore" }}
- --raft-listen=:4143
- --raft-auto-join
{{- range until (int .values.replicas) }}
- --raft-peers={{ add1 . }}={{ include "flarestack.partName" $ }}-{{ . }}.{{ include "flarestack.partHost" $ }}:4143
{{- end }}
{{- end }}
{{ include "flarestack.commonArgs" . }}
{{- end }}

{{- define "flarestack.serverCommand" -}}
{{- if eq .name "single" -}}
command: [flarestack, serve]
{{- else if eq .name "metastore" -}}
command:
  - sh
  - -c
  - exec flarestack-metastore --raft-id="`expr ${POD_NAME##*-} + 1`" "$@"
  - flarestack-metastore
{{- else -}}
command: [flarestack-{{ .name }}]
{{- end }}
{{- end }}

{{/* The tokens file, beside every token that it names. */}}
{{- define "flarestack.accessVolume" -}}
- name: access
  projected:
    defaultMode: 0440
    sources:
      - configMap:
          name: {{ include "flarestack.name" . }}-config
          items: [{key: tokens.yaml, path: tokens.yaml}]
      - secret:
          name: {{ include "flarestack.secretName" . | quote }}
          items: [{key: admin-token, path: admin-token}, {key: write-token, path: write-token}]
      {{- range $tenant := .Values.tenants }}
      {{- with include "flarestack.tokenKeys" $tenant | fromYaml }}
      - secret:
          name: {{ quote $tenant.tokenSecret.name }}
          items:
            {{- range $role, $key := . }}
            - {key: {{ quote $key }}, path: tenant-{{ $tenant.name }}-{{ $role }}}
            {{- end }}
      {{- end }}
      {{- end }}
{{- end }}

{{- define "flarestack.serverPod" -}}
{{- $values := .root.Values -}}
{{- $needs := .server.needs -}}
{{- $tokens := and (has "tenants" $needs) $values.auth.enabled -}}
{{- $outbound := ternary (include "flarestack.outboundSecrets" .root | fromYaml) dict (has "findings" $needs) -}}
{{ include "flarestack.podMetadata" . }}
spec:
  serviceAccountName: {{ include "flarestack.name" .root }}{{ if not (has "bucket" $needs) }}-front{{ end }}
  automountServiceAccountToken: false
  {{- include "flarestack.podSettings" . | nindent 2 }}
  {{- include "flarestack.spread" . | nindent 2 }}
  {{- include "flarestack.restrictedPod" . | nindent 2 }}
  containers:
    - name: {{ .name }}
      {{- include "flarestack.image" .root | nindent 6 }}
      {{- include "flarestack.serverCommand" . | nindent 6 }}
      args:
        {{- include "flarestack.serverArgs" . | nindent 8 }}
      env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        {{- include "flarestack.more" .values.extraEnv | nindent 8 }}
      {{- if and (has "bucket" $needs) $values.bucket.credentialsSecret }}
      envFrom:
        - secretRef: {name: {{ quote $values.bucket.credentialsSecret }}}
      {{- end }}
      ports:
        {{- range $name, $port := .ports }}
        - {name: {{ $name }}, containerPort: {{ $port }}}
        {{- end }}
      {{- include "flarestack.lifeProbes" "http" | nindent 6 }}
      readinessProbe:
        httpGet: {path: /ready, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
        # Longer than an election, through which requests are held and not refused.
        failureThreshold: 4
      resources:
        {{- toYaml .values.resources | nindent 8 }}
      {{- include "flarestack.restrictedContainer" . | nindent 6 }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if has "volume" $needs }}
        - {name: data, mountPath: /var/lib/flarestack}
        {{- end }}
        {{- if has "overrides" $needs }}
        - {name: config, mountPath: /etc/flarestack/config, readOnly: true}
        {{- end }}
        {{- if $tokens }}
        - {name: access, mountPath: /etc/flarestack/access, readOnly: true}
        {{- end }}
        {{- if ne .name "single" }}
        - {name: cluster, mountPath: /etc/flarestack/cluster, readOnly: true}
        {{- end }}
        {{- range $name, $_ := $outbound }}
        - {name: {{ $name }}, mountPath: /etc/flarestack/{{ $name }}, readOnly: true}
        {{- end }}
        {{- include "flarestack.more" .values.extraVolumeMounts | nindent 8 }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- if has "overrides" $needs }}
    - name: config
      configMap:
        name: {{ include "flarestack.name" .root }}-config
        items: [{key: overrides.yaml, path: overrides.yaml}]
    {{- end }}
    {{- if $tokens }}
    {{- include "flarestack.accessVolume" .root | nindent 4 }}
    {{- end }}
    {{- if ne .name "single" }}
    - name: cluster
      secret:
        secretName: {{ include "flarestack.secretName" .root | quote }}
        defaultMode: 0440
        items: [{key: cluster-secret, path: secret}]
    {{- end }}
    {{- range $name, $secret := $outbound }}
    - name: {{ $name }}
      secret:
        secretName: {{ quote $secret }}
        defaultMode: 0440
        items: [{key: token, path: token}]
    {{- end }}
    {{- include "flarestack.more" .values.extraVolumes | nindent 4 }}
{{- end }}
