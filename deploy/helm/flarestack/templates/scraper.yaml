{{- if .Values.scraper.enabled }}
{{- $values := .Values.scraper }}
{{- $part := dict "root" $ "name" "scraper" "values" $values "ports" (dict "metrics" 9464) }}
{{- $where := include "flarestack.scrapedNamespaces" . | fromYaml }}
{{- $jobs := printf "%s\n%s" (include "flarestack.podJob" .) (include "flarestack.more" $values.extraJobs) | trim }}
apiVersion: v1
kind: ServiceAccount
{{ include "flarestack.metadata" $part }}
{{- if $where.everywhere }}
{{ include "flarestack.podReader" $part }}
{{- end }}
{{- range $where.names }}
{{ include "flarestack.podReader" (dict "root" $ "name" "scraper" "within" .) }}
{{- end }}
---
# The scraper reads it again when it changes.
apiVersion: v1
kind: ConfigMap
{{ include "flarestack.metadata" $part }}
data:
  jobs.yaml: |
    scrape_configs:
      {{- $jobs | default "[]" | nindent 6 }}
---
apiVersion: apps/v1
kind: {{ $values.kind }}
{{ include "flarestack.metadata" $part }}
spec:
  {{- if eq $values.kind "Deployment" }}
  # Two at once would count every target twice.
  replicas: 1
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "flarestack.selector" $part | nindent 6 }}
  template:
    {{- include "flarestack.podMetadata" $part | nindent 4 }}
    spec:
      serviceAccountName: {{ include "flarestack.partName" $part }}
      {{- include "flarestack.podSettings" $part | nindent 6 }}
      {{- include "flarestack.restrictedPod" $part | nindent 6 }}
      containers:
        - name: scraper
          {{- include "flarestack.image" . | nindent 10 }}
          command: [flarestack-scraper]
          args:
            # The targets page shows every team's pods, so only `kubectl port-forward` reaches it.
            - --listen=127.0.0.1:7070
            - --scrape-config=/etc/flarestack/scraper/jobs.yaml
            - --url={{ include "flarestack.url" . }}
            - --spill-dir=/tmp/spill
            {{- if .Values.auth.enabled }}
            - --bearer-token-file=/etc/flarestack/token/token
            {{- end }}
            {{- with .Values.defaultTenant }}
            - --tenant={{ . }}
            {{- end }}
            {{- include "flarestack.commonArgs" $part | nindent 12 }}
          env:
            - name: K8S_NODE_NAME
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
          {{- include "flarestack.restrictedContainer" $part | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/flarestack/scraper, readOnly: true}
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
