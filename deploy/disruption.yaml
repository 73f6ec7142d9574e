apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: belay-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: belay, app.kubernetes.io/component: worker}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: belay-workspace
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: belay, app.kubernetes.io/component: workspace}
