{{- if not .Values.state.secret }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "tollbar.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep # it holds the ledger and the keys
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.state.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.state.size }}}
{{- end }}
