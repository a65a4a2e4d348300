# The review desk. There is one for a stream, however many workers score it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamcost-desk
spec:
  serviceName: streamcost-desk
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamcost-desk}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamcost-desk}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: desk
          image: streamcost
          args: [desk, /etc/streamcost/streamcost.toml, --log-format, json]
          envFrom:
            - secretRef: {name: streamcost}
          ports:
            - {name: http, containerPort: 9470}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            periodSeconds: 20
            timeoutSeconds: 15
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 300Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/streamcost, readOnly: true}
            - {name: state, mountPath: /var/lib/streamcost}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: streamcost}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: streamcost-desk
spec:
  selector: {app.kubernetes.io/name: streamcost-desk}
  ports:
    - {name: http, port: 9470, targetPort: http}
