{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tollbar.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tollbar.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule whose `from` is empty would admit everyone, so then there is no rule. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - from: {{ toJson . }}
      ports:
        - {protocol: TCP, port: 8470}
  {{- end }}
  egress:
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
