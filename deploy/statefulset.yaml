# Workers that hold workspaces, each on a disk of its own. A root's path says which
# worker holds it, so it has the pod's name in it. pod.yaml has the rest of the pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: belay-workspace
spec:
  serviceName: belay-workspace
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: belay, app.kubernetes.io/component: workspace}
  template:
    metadata:
      labels: {app.kubernetes.io/name: belay, app.kubernetes.io/component: workspace}
    spec:
      initContainers:
        - name: make-root
          image: belay-worker
          command: [mkdir, -p, /workspaces/$(POD_NAME)]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: workspaces, mountPath: /workspaces}
      containers:
        - name: worker
          image: belay-worker
          args: [--workspace-root, "/workspaces/$(POD_NAME)/{tenant}"]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: workspaces, mountPath: /workspaces}
  volumeClaimTemplates:
    - metadata: {name: workspaces}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 50Gi}}
    # The records of commands, from which a restarted worker learns how they ended.
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 5Gi}}
