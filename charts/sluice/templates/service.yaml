apiVersion: v1
kind: Service
metadata:
  {{- include "sluice.metadata" (list . "sluice") | nindent 2 }}
    app.kubernetes.io/component: controller
spec:
  selector:
    {{- include "sluice.selector" "controller" | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: sluice
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (dict) .Values.serviceMonitor.labels (include "sluice.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "sluice.selector" "controller" | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
