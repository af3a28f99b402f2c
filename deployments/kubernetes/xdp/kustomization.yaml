# Edge agents, which put bans into the kernels of the nodes that are labelled levee/xdp=on.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: levee-xdp
resources: [namespace.yaml, agents.yaml]
configMapGenerator:
  - {name: levee-xdp, files: [levee.yaml]}
