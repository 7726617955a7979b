{{- if .Values.networkPolicy.enabled }}
{{- $peers := dict "controller" .Values.networkPolicy.from }}
{{- if .Values.ui.enabled }}
{{- $_ := set $peers "ui" .Values.ui.from }}
{{- end }}
{{- range $component, $from := $peers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sluice.metadata" (list $ (print "sluice-" $component)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sluice.selector" $component | nindent 6 }}
  policyTypes: [Ingress{{ if $.Values.networkPolicy.egress }}, Egress{{ end }}]
  {{- /* A rule with no peers would admit everyone. */}}
  {{- with $from }}
  ingress:
    - ports: [{port: http}]
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with $.Values.networkPolicy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
