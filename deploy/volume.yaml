# Datasets, checkpoints and results. Every pod mounts it, and it outlives any cluster.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: motionpiece-data
spec:
  accessModes: [ReadWriteMany] # set storageClassName if the default class cannot do this
  resources:
    requests:
      storage: 200Gi
