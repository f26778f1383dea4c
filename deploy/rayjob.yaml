# One fit, encode and evaluation on a cluster of its own. It needs volume.yaml, and the images of
# the Dockerfile.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: motionpiece-pipeline
spec:
  entrypoint: >-
    python /opt/motionpiece/jobs/pipeline.py /data/datasets/my-robot
    -o /data/results/my-robot --horizon 30
  # A retry gets a new cluster, and continues from what the volume holds.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # drivers run here, and no shards
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: ray-head
              image: motionpiece:0.2.0
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: motionpiece-data}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            securityContext: {fsGroup: 1000}
            containers:
              - name: ray-worker
                image: motionpiece:0.2.0
                resources:
                  requests: {cpu: "8", memory: 32Gi}
                  limits: {cpu: "8", memory: 32Gi}
                volumeMounts:
                  - {name: data, mountPath: /data}
            volumes:
              - name: data
                persistentVolumeClaim: {claimName: motionpiece-data}
      # Optional: with minReplicas 1, evaluate trains its probe on the GPU.
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            securityContext: {fsGroup: 1000}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: motionpiece:0.2.0-gpu
                resources:
                  requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                volumeMounts:
                  - {name: data, mountPath: /data}
            volumes:
              - name: data
                persistentVolumeClaim: {claimName: motionpiece-data}
