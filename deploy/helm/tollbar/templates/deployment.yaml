{{- include "tollbar.check" . }}
{{- $name := include "tollbar.name" . }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tls.secret) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tollbar.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.state.secret }}
  {{- /* Helm removes only the fields that it has set, and Kubernetes refuses Recreate beside a rollingUpdate. */}}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- else }}
  strategy: {type: Recreate} # one pod at a time has the volume
  {{- end }}
  selector:
    matchLabels:
      {{- include "tollbar.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "tollbar.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ .Values.serviceAccountName | default "default" | quote }}
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would start with TOLLBAR_, as those of flags do
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints: {{ toJson .Values.topologySpreadConstraints }}
      containers:
        - name: tollbar
          {{- if .Values.image.digest }}
          image: {{ printf "%s@%s" .Values.image.repository .Values.image.digest | quote }}
          {{- else }}
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          {{- end }}
          args:
            - serve
            {{- $host := printf "%s.%s" $name .Release.Namespace }}
            - --allow-host={{ $name }},{{ $host }},{{ $host }}.svc,{{ $host }}.svc.cluster.local
            {{- if eq .Values.logFormat "json" }}
            - --log-format=json
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          # These are variables and not flags, so that a command under `kubectl exec` has them too.
          env:
            - {name: TOLLBAR_POLICY, value: /etc/tollbar/policy/tollbar.yaml}
            - {name: TOLLBAR_LISTEN, value: ":8470"}
            {{- if .Values.state.secret }}
            - name: TOLLBAR_STATE
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.state.secret }}, key: {{ quote .Values.state.key }}}
            - {name: TOLLBAR_KEY_DIR, value: /etc/tollbar/keys}
            {{- else }}
            - {name: TOLLBAR_STATE, value: /var/lib/tollbar/state}
            {{- end }}
            {{- if .Values.tls.secret }}
            - {name: TOLLBAR_TLS_CERT, value: /etc/tollbar/tls/tls.crt}
            - {name: TOLLBAR_TLS_KEY, value: /etc/tollbar/tls/tls.key}
            {{- end }}
            {{- with .Values.publicURL }}
            - {name: TOLLBAR_PUBLIC_URL, value: {{ quote . }}}
            {{- end }}
            {{- range $variable, $value := .Values.env }}
            - {name: {{ quote $variable }}, value: {{ quote $value }}}
            {{- end }}
          {{- with .Values.envSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: api, containerPort: 8470}
          # The kubelet gives the pod's address as the Host, and the gate accepts any address.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 300 # converting a large state takes minutes
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until the Service sends it no new connections
          terminationMessagePolicy: FallbackToLogsOnError # so that `kubectl describe` says why it did not start
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          # None has a subPath, since Kubernetes does not update such a mount.
          volumeMounts:
            - {name: policy, mountPath: /etc/tollbar/policy, readOnly: true}
            - {name: home, mountPath: /var/lib/tollbar}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.state.secret }}
            - {name: keys, mountPath: /etc/tollbar/keys, readOnly: {{ empty .Values.keys.claim }}}
            {{- end }}
            {{- if .Values.tls.secret }}
            - {name: tls, mountPath: /etc/tollbar/tls, readOnly: true}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      # A Secret's files have mode 0440, which is 288: the gate refuses a key that every user can read.
      volumes:
        - name: policy
          configMap: {name: {{ .Values.policy.configMap | default $name | quote }}}
        - name: home
          {{- if .Values.state.secret }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ $name }}}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.keys.secret }}
        - name: keys
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
        {{- with .Values.keys.claim }}
        - name: keys
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
        {{- with .Values.tls.secret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
