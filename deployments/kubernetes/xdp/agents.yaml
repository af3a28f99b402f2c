apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: levee-xdp
  labels: &labels
    app.kubernetes.io/name: levee
    app.kubernetes.io/component: xdp
spec:
  selector:
    matchLabels: *labels
  # One levee at a time looks after an interface. The bans hold while there is none.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    metadata:
      labels: *labels
    spec:
      nodeSelector: {levee/xdp: "on"}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        # Kubernetes gives added capabilities to root alone.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: levee
          image: levee
          args: [run, --config, /etc/levee/levee.yaml, --admin, "[$(NODE_IP)]:9750"]
          env:
            - name: NODE_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            - name: LEVEE_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: levee, key: redis-password, optional: true}
          ports:
            - {name: admin, containerPort: 9750}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
          # The kernel's maps count against the limit too.
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, BPF, PERFMON]
          volumeMounts:
            - {name: config, mountPath: /etc/levee, readOnly: true}
            - {name: data, mountPath: /var/lib/levee}
            - {name: bpf, mountPath: /bpf}
      volumes:
        - name: config
          configMap: {name: levee-xdp}
        - name: data
          emptyDir: {}
        - name: bpf
          hostPath: {path: /sys/fs/bpf, type: Directory}
