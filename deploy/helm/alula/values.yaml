replicas: 1

image:
  # Where you have pushed what deploy/Containerfile builds.
  repository: alula
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

admin:
  user: admin
  # Give one of the two. The secret needs the key "password".
  password: ""
  existingSecret: ""

# The TOML file: tables, users and settings. It is kept in a secret, since it may hold tokens.
config: ""

tls:
  # A secret of type kubernetes.io/tls.
  existingSecret: ""
  # Asks clients for a certificate that the secret's ca.crt has signed.
  mutual: false
  # The secret's ca.crt has signed the certificate, and not a public authority.
  privateAuthority: false
  # A name in the certificate, by which pods know each other.
  name: ""

# ALULA_CLUSTER_SECRET. If empty, it is made at the first install and kept.
clusterSecret: ""

# For the stores' credentials.
env: []
envFrom: []

serviceAccount:
  # Such as those that bind a cloud role.
  annotations: {}

service:
  type: ClusterIP
  annotations: {}

# --threads and --memory-limit follow the limits.
resources:
  requests: { cpu: "2", memory: 4Gi }
  limits: { cpu: "2", memory: 4Gi }

# They share all other values with the servers.
workers:
  replicas: 0
  resources:
    requests: { cpu: "2", memory: 4Gi }
    limits: { cpu: "2", memory: 4Gi }

# Queries may spill this much. The volume is a little larger, so that a query fails before the pod is evicted.
spillGiB: 20

# How long queries may go on when a pod is stopped.
shutdownGraceSeconds: 20

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
