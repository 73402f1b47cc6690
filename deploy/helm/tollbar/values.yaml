# docs/kubernetes.md walks through these values.

# Where you pushed the image that `make release` builds. A digest wins over the tag.
image:
  repository: tollbar
  tag: latest
  digest: ""
  pullSecrets: []

# More than one needs state.secret.
replicas: 1

policy:
  # A ConfigMap of your own, with the key tollbar.yaml and each file that it names.
  configMap: ""
  # Without one, the chart makes a ConfigMap of these files. This policy denies every call.
  files:
    tollbar.yaml: |
      version: 1

state:
  # A Secret whose key has a postgres:// URL. Without one, the state and its keys are on a volume that the chart claims.
  secret: ""
  key: url
  # That volume. It must be a block device, since SQLite does not work on a network file system.
  size: 10Gi
  storageClass: ""

# PostgreSQL does not hold the key files, so with state.secret give one of these.
keys:
  # A Secret with the files that `tollbar keys add` wrote. The gate cannot add to it.
  secret: ""
  # A PersistentVolumeClaim that every replica can write. The gate makes its keys there.
  claim: ""

tls:
  # A Secret of the type kubernetes.io/tls. Without one, a proxy in front must have TLS.
  secret: ""

# The URL by which clients outside the cluster reach the gate. The Service's own names always work.
publicURL: ""

# With json, each line of the log is JSON, and each decision and each refused request has one.
logFormat: text

# More flags of `tollbar serve`, such as --oidc-issuer=https://login.example.
args: []
# Variables that are not secret.
env: {}
# Secrets whose keys become variables: those that the policy names, and TOLLBAR_OIDC_CLIENT_SECRET.
envSecrets: []

service:
  type: ClusterIP
  port: 8470
  annotations: {}

networkPolicy:
  enabled: true
  # Who may reach the gate. The default is every pod of its namespace. An empty list admits nobody.
  from:
    - podSelector: {}
  # What the gate may reach beside DNS. The default is HTTPS and PostgreSQL's port, at any address.
  egress:
    - ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 5432}

# The limit should be at least half as much again as --max-memory, which is 1GiB by default.
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 2Gi}

# For a folder of checkpoints or archives, or a private certificate authority.
volumes: []
volumeMounts: []

serviceAccountName: ""
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
