# For the Prometheus Operator. Add the labels that your Prometheus selects its monitors by.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: levee
  namespace: levee
spec:
  namespaceSelector:
    matchNames: [levee, levee-xdp]
  selector:
    matchLabels: {app.kubernetes.io/name: levee}
  # The alerts and the dashboard want the job to be named levee.
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: admin
