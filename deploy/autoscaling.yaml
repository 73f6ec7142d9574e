# Needs KEDA 2.17 or later.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: belay-worker
spec:
  scaleTargetRef: {name: belay-worker}
  # Never zero: these pods also serve the API.
  minReplicaCount: 2
  maxReplicaCount: 10
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Workers that keep up show no backlog, however busy they are. So shed them slowly.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 120}]
  triggers:
    - type: temporal
      metadata:
        endpoint: set-by-kustomization
        namespace: set-by-kustomization
        taskQueue: belay
        queueTypes: workflow,activity
        targetQueueSize: "20"
