# Most of what the chart offers. Make the Secret first, as doc/kubernetes.md shows.
image:
  repository: nfsplus

exports:
  /data:
    servers: 192.0.2.11-14
    cluster_name: data
rules:
  datasets: {path: /data/datasets, ttl: 1d}
cache:
  dirs: [/nvme0/nfsplus, /nvme1/nfsplus]

nodeSelector: {pool: gpu}

volumes:
  train: {path: /data, namespaces: [ml]}
  datasets:
    path: /data/datasets
    namespaces: [ml]
    readOnly: true
    mountOptions: [nocto, actimeo=3600, nosharecache]

warmups:
  imagenet:
    paths: [/data/datasets/imagenet]
    nodeSelector: {team: vision}
    pin: true
  corpus:
    paths: [/data/datasets/corpus]
    cluster: true

features:
  enabled: true

secrets:
  cluster: nfsplus-cluster
memcached:
  enabled: true
  dirs: {/nvme0/tier: 2T, /nvme1/tier: 2T}
  memory: 16G
engine:
  enabled: true
  maxmemory: 1G
