# Every worker by a name of its own, ready or not, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: streamcost-workers
spec:
  selector: {app.kubernetes.io/name: streamcost}
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 9464, targetPort: http}
---
# Any ready worker, for POST /score.
apiVersion: v1
kind: Service
metadata:
  name: streamcost
spec:
  selector: {app.kubernetes.io/name: streamcost}
  ports:
    - {name: http, port: 9464, targetPort: http}
