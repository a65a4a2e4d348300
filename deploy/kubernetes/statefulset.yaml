apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamcost
spec:
  serviceName: streamcost-workers
  # Kafka shares out the partitions, so no worker needs to wait for another.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: streamcost}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamcost}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Or every start would make the state's files readable by the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamcost
          image: streamcost
          args: [run, /etc/streamcost/streamcost.toml, --log-format, json]
          # The worker's lasting member id. A StatefulSet's pod keeps its name, and its volume with it.
          env:
            - name: HOSTNAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          envFrom:
            - secretRef: {name: streamcost}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          # Stays healthy while Kafka is away: a restart would not bring it back.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 15
          # Stays ready too, since /score does not need Kafka.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # No CPU limit: throttling during a refit would hold up scoring.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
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
        labels: {app.kubernetes.io/name: streamcost}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
