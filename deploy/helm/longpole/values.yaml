# No image is published. Build deploy/Dockerfile, push it, and name it here.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret with the keys admin-token and nats-password, each of 16 or more letters and digits.
# By default the chart makes one, and keeps it over upgrades. `helm template` cannot keep it.
existingSecret: ""
# A Secret whose key "tokens" has a line "USER TOKEN" for each user.
usersSecret: ""
# A Secret of type kubernetes.io/tls, with which the coordinator serves HTTPS.
tlsSecret: ""

# Where jobs may name traces. With neither, all traces are uploaded.
traces:
  # Mount each at the path that users know it by, as in
  #   - {path: /scratch, source: {persistentVolumeClaim: {claimName: lustre}}}
  # The chart makes each source read-only, and refuses a kind that cannot be.
  volumes: []
  # As in [s3://runs/mpi]
  buckets: []

# Where uploads and a job's intermediate data go.
scratch:
  # jetstream or s3://BUCKET/PREFIX
  place: jetstream
  # A ReadWriteMany claim to use instead. It must hold nothing else, as a kubelet may give all its files to fsGroup.
  claim: ""

s3:
  endpoint: ""
  region: ""
  # A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  secret: ""
  # A Secret whose key ca.crt has the certificates of a private CA that vouches for the endpoint.
  caSecret: ""
  # Take the keys from the pod's identity instead. See serviceAccountAnnotations.
  instanceRole: false

coordinator:
  # --memory is three quarters of the limit, which is in Mi or Gi.
  resources:
    requests: {cpu: 500m, memory: 2Gi}
    limits: {memory: 2Gi}
  # Badger needs flock and mmap, so choose a block volume.
  storage: {size: 50Gi, className: ""}
  # Keep --max-size below the volume's size.
  args: [--max-size=40GiB]
  # The path of a backup, on one of traces.volumes, whose jobs are added at every start.
  restoreFrom: ""
  service: {type: ClusterIP, annotations: {}}
  # nodeSelector, tolerations, affinity, priorityClassName and the like.
  placement: {}

worker:
  # Tasks that each pod runs at once. Request as many cores.
  slots: 2
  resources:
    requests: {cpu: 2, memory: 2Gi}
    limits: {memory: 2Gi}
  args: []
  placement: {}
  maxUnavailable: 25%

autoscaling:
  # keda scales by the tasks in the queue, hpa by processor load, and none keeps minReplicas.
  # auto is keda if the cluster has KEDA and the monitoring port of NATS is known, or else hpa.
  mode: auto
  # 0 needs keda, and leaves nobody to draw a timeline while the queue is empty.
  minReplicas: 1
  maxReplicas: 20
  cpuPercent: 60

nats:
  # The servers in the cluster, and the copies of each stream: 1, 3 or 5.
  replicas: 1
  image: nats:2.15.3-alpine
  resources:
    requests: {cpu: 500m, memory: 2Gi}
    limits: {memory: 2Gi}
  storage: {size: 100Gi, className: ""}
  # With a time such as 10s, writes are faster, and a loss of power may cost the jobs accepted in that time.
  syncInterval: always
  placement: {}
  # With a url, the chart runs no NATS.
  external:
    url: ""
    # A Secret with any of the keys user, password and token, and with those listed in files.
    secret: ""
    # Any of creds, nkey, ca, cert and key.
    files: []
    # HOST:PORT of the monitoring endpoint, and the account, for KEDA.
    monitor: ""
    account: $G

networkPolicy:
  enabled: true
  # The peers that may reach the API and the metrics. Empty is all.
  clients: []
  kedaNamespace: keda
  # Rules for reaching S3 or an outside NATS. If either is used and this is empty, all egress is allowed.
  egress: []

# Add supplementalGroups that can read the traces.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
serviceAccountAnnotations: {}
