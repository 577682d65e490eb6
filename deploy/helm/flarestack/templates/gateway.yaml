{{- if eq .Values.mode "microservices" }}
{{- $files := (.Files.Glob "files/{gateway.cfg,write-paths.txt}").AsConfig }}
{{- $values := .Values.gateway }}
{{- $part := dict "root" $ "name" "gateway" "values" $values "annotations" (dict "checksum/config" (sha256sum $files)) }}
{{- $servers := include "flarestack.servers" . | fromYaml }}
apiVersion: v1
kind: ConfigMap
{{ include "flarestack.metadata" $part }}
data:
  {{- $files | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "flarestack.metadata" $part }}
spec:
  {{- include "flarestack.deploymentSettings" $part | trim | nindent 2 }}
  selector:
    matchLabels:
      {{- include "flarestack.selector" $part | nindent 6 }}
  template:
    {{- include "flarestack.podMetadata" $part | nindent 4 }}
    spec:
      serviceAccountName: {{ include "flarestack.name" . }}-front
      automountServiceAccountToken: false
      {{- include "flarestack.podSettings" $part | nindent 6 }}
      {{- include "flarestack.spread" $part | nindent 6 }}
      {{- include "flarestack.restrictedPod" $part | nindent 6 }}
      containers:
        - name: gateway
          image: {{ quote $values.image }}
          command: [haproxy, -W, -db, -f, /etc/gateway/gateway.cfg]
          {{- with $values.extraArgs }}
          args: {{ toJson . }}
          {{- end }}
          env:
            {{- range list "distributor" "query-frontend" }}
            - name: {{ upper . | replace "-" "_" }}
              value: {{ include "flarestack.partHost" (dict "root" $ "name" .) }}:{{ (get $servers .).port }}
            {{- end }}
            {{- include "flarestack.more" $values.extraEnv | nindent 12 }}
          ports:
            - {name: http, containerPort: 4040}
          {{- include "flarestack.lifeProbes" "http" | nindent 10 }}
          # It starts once it has found both services. After that, the loss of one must not take
          # the other out of the Service.
          readinessProbe:
            exec:
              command:
                - sh
                - -c
                - |
                  [ -e /tmp/found ] ||
                    wget -q -T 3 -O /dev/null http://127.0.0.1:4040/gateway/ready && touch /tmp/found
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [sleep, {{ quote .Values.shutdownDelaySeconds }}]}
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          {{- include "flarestack.restrictedContainer" $part | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/gateway, readOnly: true}
            {{- include "flarestack.more" $values.extraVolumeMounts | nindent 12 }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: config
          configMap: {name: {{ include "flarestack.partName" $part }}}
        {{- include "flarestack.more" $values.extraVolumes | nindent 8 }}
{{ include "flarestack.scaling" $part }}
{{- end }}
