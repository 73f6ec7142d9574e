# Workers that hold no workspace: they run workflows, call models and serve the API.
# pod.yaml has the rest of the pod, and autoscaling.yaml sets the replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: belay-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: belay, app.kubernetes.io/component: worker}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: belay, app.kubernetes.io/component: worker}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: belay, app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: belay-worker
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
      volumes:
        - {name: state, emptyDir: {}}
