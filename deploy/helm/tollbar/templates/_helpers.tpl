{{/* The name of the release's objects. */}}
{{- define "tollbar.name" -}}
{{- if contains "tollbar" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-tollbar{{ end }}
{{- end }}

{{/* The labels that select the release's pods. */}}
{{- define "tollbar.selector" -}}
app.kubernetes.io/name: tollbar
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The metadata that all of the release's objects have. */}}
{{- define "tollbar.metadata" -}}
name: {{ include "tollbar.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "tollbar.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Refuses values with which replicas would not share their limits, or would lose their keys. */}}
{{- define "tollbar.check" -}}
{{- $keys := compact (list .Values.keys.secret .Values.keys.claim) }}
{{- if and (gt (int .Values.replicas) 1) (not .Values.state.secret) }}
  {{- fail "several replicas need one state in PostgreSQL; set state.secret, or replicas to 1" }}
{{- end }}
{{- if and .Values.state.secret (ne (len $keys) 1) }}
  {{- fail "PostgreSQL does not hold the key files; set one of keys.secret and keys.claim" }}
{{- end }}
{{- if and $keys (not .Values.state.secret) }}
  {{- fail "without state.secret the keys are on the state's volume; remove keys.secret and keys.claim" }}
{{- end }}
{{- if not (or .Values.policy.configMap (hasKey .Values.policy.files "tollbar.yaml")) }}
  {{- fail "there is no policy; set policy.configMap, or give policy.files the key tollbar.yaml" }}
{{- end }}
{{- if hasKey .Values.env "TOLLBAR_ALLOW_HOST" }}
  {{- fail "the chart's own --allow-host would hide TOLLBAR_ALLOW_HOST; put --allow-host=NAME in args" }}
{{- end }}
{{- range $flag := list "state" "key-dir" "policy" "listen" "tls-cert" "tls-key" "public-url" }}
  {{- $variable := printf "TOLLBAR_%s" ($flag | upper | replace "-" "_") }}
  {{- $isFlag := regexMatch (printf "(?m)^--%s(=|$)" $flag) (join "\n" $.Values.args) }}
  {{- if or $isFlag (hasKey $.Values.env $variable) }}
    {{- fail (printf "the chart sets --%s from its own values; remove it from args, and %s from env" $flag $variable) }}
  {{- end }}
{{- end }}
{{- end }}
