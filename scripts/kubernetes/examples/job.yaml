# Runs on a node that has /data/datasets/imagenet cached, if there is one with room.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: ml
spec:
  template:
    spec:
      restartPolicy: Never
      # To wait for such a node instead, put the label in a nodeSelector.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - key: nfsplus.feature.node.kubernetes.io/data.datasets.imagenet
                    operator: Exists
      containers:
        - name: train
          image: debian:12-slim
          command: [sh, -c, "tar -c /mnt/train/datasets/imagenet | wc -c"]
          volumeMounts:
            - {name: train, mountPath: /mnt/train}
      volumes:
        - name: train
          persistentVolumeClaim: {claimName: train}
