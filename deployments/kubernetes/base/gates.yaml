# Edge gates answer a gateway's auth hook at levee-gate.levee:9752. They follow Redis, and keep nothing worth a volume.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: levee-gate
  labels: &labels
    app.kubernetes.io/name: levee
    app.kubernetes.io/component: gate
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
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
          args: [run, --config, /etc/levee/levee.yaml, --role, gate, --listen, ":9752"]
          env:
            - name: LEVEE_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: levee, key: redis-password, optional: true}
          ports:
            - {name: admin, containerPort: 9750}
            - {name: hooks, containerPort: 9752}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          # A gate stays ready while Redis or Kafka is away.
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
          # levee stops listening at SIGTERM, so the Service must have dropped it by then.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          # A CPU limit would stall the requests that wait for a verdict.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1280Mi}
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
        - name: data
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: levee-gate
  labels: &labels
    app.kubernetes.io/name: levee
    app.kubernetes.io/component: gate
spec:
  selector: *labels
  ports:
    - {name: hooks, port: 9752, targetPort: hooks}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: levee-gate
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: levee
      app.kubernetes.io/component: gate
