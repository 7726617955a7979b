{{/* Mistakes that the schema cannot explain well, or could not without printing a secret. */}}
{{- if and .Values.git.token .Values.git.secretName }}
{{- fail "set git.token or git.secretName, not both" }}
{{- end }}
{{- if and .Values.git.username (not .Values.git.token) }}
{{- fail "git.username goes with git.token; a Secret named by git.secretName holds its own username" }}
{{- end }}
{{- if regexMatch "(?i)^(https?://[^/]*|[a-z+]+://[^/]*:[^/]*)@" .Values.git.url }}
{{- fail "git.url holds credentials, which anyone who can list Pods would see; use git.token or git.secretName" }}
{{- end }}
{{- if and .Values.key (not (contains "BEGIN OPENSSH PRIVATE KEY" .Values.key)) }}
{{- fail "key is not an OpenSSH private key; pass the file's content with --set-file key=FILE" }}
{{- end }}
{{- if and .Values.ca.certificates .Values.ca.configMapName }}
{{- fail "set ca.certificates or ca.configMapName, not both" }}
{{- end }}
{{- if and .Values.ca.certificates (not (contains "BEGIN CERTIFICATE" .Values.ca.certificates)) }}
{{- fail "ca.certificates holds no PEM certificate; pass the file's content with --set-file ca.certificates=FILE" }}
{{- end }}
{{- if and .Values.ui.ingress.enabled (not (and .Values.ui.enabled .Values.ui.ingress.host)) }}
{{- fail "ui.ingress.enabled needs ui.enabled and ui.ingress.host" }}
{{- end }}
{{- if and .Values.deployer.rules (has "*" .Values.deployer.tenantAccounts) }}
{{- fail "deployer.rules limits nothing while Git may name any service account to act as; list the tenants' accounts in deployer.tenantAccounts, or make it empty" }}
{{- end }}
