apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [statefulset.yaml, services.yaml, disruption-budget.yaml, desk.yaml]

# More workers than the events topic has partitions would have nothing to read.
replicas:
  - name: streamcost
    count: 2

images:
  - name: streamcost
    newName: registry.example.com/streamcost
    newTag: 0.3.0

# The name gets a hash of the content, so a changed config restarts the workers one by one.
configMapGenerator:
  - name: streamcost
    files: [streamcost.toml]

labels:
  - pairs:
      app.kubernetes.io/name: streamcost
