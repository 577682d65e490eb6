apiVersion: v1
kind: Service
{{ include "flarestack.metadata" (dict "root" $) }}
  {{- $own := ternary (dict "traefik.ingress.kubernetes.io/service.serversscheme" "h2c") dict .Values.ingress.enabled }}
  {{- with merge dict .Values.service.annotations $own }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "flarestack.selector" (dict "root" $ "name" (include "flarestack.entry" .)) | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
      appProtocol: kubernetes.io/h2c
{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "flarestack.metadata" (dict "root" $) }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "flarestack.name" $ }}, port: {name: http}}
{{- end }}
{{- end }}
