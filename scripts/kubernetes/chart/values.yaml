# doc/kubernetes.md explains these. Only image.repository and one export are required.

image:
  repository: ""    # where you have pushed the image of scripts/kubernetes/Dockerfile
  tag: ""           # the chart's appVersion if empty
  nextTag: ""       # pulled to all nodes now, so that no mount waits for it in the next update
  pullPolicy: IfNotPresent
  pullSecrets: []   # names

# The sections of nfsplus.conf(5), with its keys. A list may be a YAML list.
exports: {}
#   /data:
#     servers: 192.0.2.11-14
rules: {}
#   datasets: {path: /data/datasets, ttl: 1d}
limits: {}
cache: {}
#   dirs: [/nvme0/nfsplus, /nvme1/nfsplus]    # on the node
cluster: {}
proxy:
  port: 294
  # locks: local    # they then exclude only programs on the same node, and need no rpcbind

# Secrets of yours, in the release's namespace.
secrets:
  cluster: ""       # in /etc/nfsplus/cluster: "key", and for the chart's engine "password"
  tls: ""           # in /etc/nfsplus/tls, for the tls_ca, tls_cert and tls_key of exports

# For each name, a claim in each of its namespaces, and a PersistentVolume for that.
volumes: {}
#   train:
#     path: /data
#     namespaces: [ml]        # the release's if left out
#     readOnly: false
#     mountOptions: [nocto]   # on top of the chart's

warmups: {}
#   imagenet:
#     paths: [/data/datasets/imagenet]
#     nodeSelector: {pool: vision}    # on top of the daemon's
#     pin: false
#     cluster: false                  # nfsplus warm --cluster
#     repeatSeconds: 0                # 0 is once
#     user: {uid: 1000, gid: 1000, groups: []}    # root if left out

# Labels for the datasets that a node has cached, through node-feature-discovery.
features:
  enabled: false
  minPercent: 95
  intervalSeconds: 60
  hostDir: /etc/kubernetes/node-feature-discovery/features.d

update:
  conf: roll        # or reload
  check: true       # run nfsplusd --check before any daemon is touched
  checkTolerations: []
  maxUnavailable: 1
  minReadySeconds: 10
  needsNas: true    # a pod is ready, and an update goes on, only while each export has a link

metrics:
  address: 0.0.0.0  # or "::", or 127.0.0.1 for the probes alone
  port: 9294
  podMonitor:       # for the Prometheus operator
    enabled: false
    labels: {}

hostDirs:
  run: /run/nfsplus         # on a tmpfs
  state: /var/lib/nfsplus

nodeSelector: {}
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
resourceQuota: true # GKE needs one for the system-* priority classes
seLinuxType: spc_t  # for the pods that use hostDirs; "" leaves it to the runtime
dnsPolicy: ""       # the node's DNS, or with [cluster] the cluster's
podAnnotations: {}
# Request what the caches and buffers may take. With a limit, their percentages are of that.
resources:
  requests: {cpu: "1", memory: 1Gi}
sidecarResources:
  requests: {cpu: 10m, memory: 16Mi}

# The shared tier, on the nodes' disks. For nodes of your own, set cluster.memcached instead.
memcached:
  enabled: false
  dirs: {}          # required: on the node, one on each disk, with its size
  #   /nvme0/tier: 3T
  memory: ""        # required, such as 4G for each 1T of dirs
  port: 11211       # on the node's address
  cpu: "1"
  nodeSelector: {}  # on top of the daemon's
  priorityClassName: ""
  updateStrategy: OnDelete    # or RollingUpdate, under which each new image empties the tier

# One Valkey or Redis, for invalidation and, without memcached, for the shared tier. For a Cluster
# of your own, set cluster.servers instead.
engine:
  enabled: false
  maxmemory: ""     # required, such as 64G
  image: valkey/valkey:8
  program: valkey-server    # or redis-server
  cpu: "1"
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
