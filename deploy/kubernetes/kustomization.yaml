# kubectl apply --kustomize deploy/kubernetes
# The pods also need a Secret named fleetdoor: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fleetdoor
resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
# A changed config gets a new name, and so a rolling update.
configMapGenerator:
  - name: fleetdoor
    files:
      - fleetdoor.toml
images:
  - name: fleetdoor
    newName: registry.example.com/fleetdoor
    newTag: 0.1.0
