# Workers and edge gates. Kafka, Redis and ClickHouse are yours; docs/deploy.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: levee
resources: [namespace.yaml, workers.yaml, gates.yaml, networkpolicy.yaml]
# The map's name holds a hash of the file, so an edit restarts the pods one by one.
configMapGenerator:
  - {name: levee, files: [levee.yaml]}
