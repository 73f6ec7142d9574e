apiVersion: v1
kind: Service
metadata:
  name: belay-api
spec:
  selector: {app.kubernetes.io/name: belay, app.kubernetes.io/component: worker}
  ports:
    - {name: api, port: 8080, targetPort: api}
---
apiVersion: v1
kind: Service
metadata:
  name: belay-workspace
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: belay, app.kubernetes.io/component: workspace}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
