{{- if not .Values.policy.configMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tollbar.metadata" . | nindent 2 }}
data:
  {{- toYaml .Values.policy.files | nindent 2 }}
{{- end }}
