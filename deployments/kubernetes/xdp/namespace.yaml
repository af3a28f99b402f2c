# Only the agents need the host's network, so they have a namespace of their own.
apiVersion: v1
kind: Namespace
metadata:
  name: levee-xdp
  labels:
    pod-security.kubernetes.io/enforce: privileged
