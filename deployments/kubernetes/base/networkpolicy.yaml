# Hooks believe what a gateway says of a client, so nothing else may reach them. Pods of levee never call each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: levee
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: levee}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {levee/hooks: allowed}
      ports: [{port: 9752}]
    - from:
        - namespaceSelector:
            matchLabels: {levee/admin: allowed}
      ports: [{port: 9750}]
