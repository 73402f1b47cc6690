apiVersion: v1
kind: Service
metadata:
  {{- include "tollbar.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "tollbar.selector" . | nindent 4 }}
  ports:
    - name: {{ ternary "http" "https" (empty .Values.tls.secret) }}
      port: {{ .Values.service.port }}
      targetPort: api
