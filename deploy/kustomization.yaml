# Belay's workers. Temporal, PostgreSQL, KEDA and two Secrets are yours to supply:
# see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: belay

resources:
  - namespace.yaml
  - deployment.yaml
  - statefulset.yaml
  - services.yaml
  - disruption.yaml
  - network-policy.yaml
  - autoscaling.yaml

patches:
  - path: pod.yaml
    target: {group: apps}

images:
  - {name: belay-worker, newName: registry.example.com/belay-worker, newTag: "1"}

# A change here renames the ConfigMap, which rolls the workers.
configMapGenerator:
  - name: belay-config
    files: [worker.yaml]
  - name: belay-temporal
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal.svc.cluster.local:7233
      - TEMPORAL_NAMESPACE=default

replacements:
  - source: {kind: ConfigMap, name: belay-temporal, fieldPath: data.TEMPORAL_ADDRESS}
    targets: [{select: {kind: ScaledObject}, fieldPaths: [spec.triggers.0.metadata.endpoint]}]
  - source: {kind: ConfigMap, name: belay-temporal, fieldPath: data.TEMPORAL_NAMESPACE}
    targets: [{select: {kind: ScaledObject}, fieldPaths: [spec.triggers.0.metadata.namespace]}]
