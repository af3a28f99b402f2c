# A worker's volume holds the audit rows that wait for ClickHouse, the operators' log, and the policy that it last ran.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: levee-worker
  labels: &labels
    app.kubernetes.io/name: levee
    app.kubernetes.io/component: worker
spec:
  replicas: 3
  serviceName: levee-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A worker that stops saves its state to Kafka first.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each start would open the data folder's files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: levee
          image: levee
          args: [run, --config, /etc/levee/levee.yaml]
          env:
            - name: LEVEE_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: levee, key: redis-password, optional: true}
            - name: LEVEE_CLICKHOUSE_PASSWORD
              valueFrom:
                secretKeyRef: {name: levee, key: clickhouse-password, optional: true}
          ports:
            - {name: admin, containerPort: 9750}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 90
          # Lag and outages make a worker unready. A restart would mend neither, so they do not count here.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
          # limits.memory_mib leaves out the buffers of Kafka's and ClickHouse's clients.
          resources:
            requests: {cpu: 500m, memory: 1536Mi}
            limits: {memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/levee, readOnly: true}
            - {name: secret, mountPath: /run/secrets/levee, readOnly: true}
            - {name: data, mountPath: /var/lib/levee}
      volumes:
        - name: config
          configMap: {name: levee}
        - name: secret
          secret: {secretName: levee}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        # The spool takes up to twice clickhouse.spool_mib.
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: levee-worker
  labels: &labels
    app.kubernetes.io/name: levee
    app.kubernetes.io/component: worker
spec:
  clusterIP: None
  selector: *labels
  # The API is needed most while levee is behind.
  publishNotReadyAddresses: true
  ports:
    - {name: admin, port: 9750, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: levee-worker
spec:
  maxUnavailable: 1
  # An outage of Kafka makes all workers unready, and must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: levee
      app.kubernetes.io/component: worker
