# What the Deployment's pods and the StatefulSet's have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # 5 seconds to leave the Service, 5 for requests, 20 to drain and 10 to hand over.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          env:
            - {name: BELAY_WORKER_CONFIG, value: /etc/belay/config/worker.yaml}
          envFrom:
            - configMapRef: {name: belay-temporal}
            - secretRef: {name: belay-env}
          ports:
            - {name: api, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/belay/config, readOnly: true}
            - {name: tokens, mountPath: /etc/belay/tokens, readOnly: true}
            - {name: state, mountPath: /var/lib/belay}
            - {name: home, mountPath: /home/belay}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: belay-config}}
        - {name: tokens, secret: {secretName: belay-tokens}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
