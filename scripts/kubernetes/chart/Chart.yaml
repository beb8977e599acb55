apiVersion: v2
name: nfsplus
description: A multipath, caching NFSv3 client on each node
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
