{{- with .Values.key }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "sluice.metadata" (list $ "sluice-key") | nindent 2 }}
  annotations:
    # The cluster's evidence belongs to this key.
    helm.sh/resource-policy: keep
data:
  identity: {{ b64enc . }}
{{- end }}
{{- with .Values.git.token }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "sluice.metadata" (list $ "sluice-git") | nindent 2 }}
data:
  password: {{ b64enc . | quote }}
  {{- with $.Values.git.username }}
  username: {{ b64enc . | quote }}
  {{- end }}
{{- end }}
{{- with .Values.ca.certificates }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluice.metadata" (list $ "sluice-ca") | nindent 2 }}
data:
  {{ quote $.Values.ca.configMapKey }}: {{ quote . }}
{{- end }}
{{- with .Values.git.signers }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluice.metadata" (list $ "sluice-signers") | nindent 2 }}
data:
  keys.pub: {{ quote . }}
{{- end }}
