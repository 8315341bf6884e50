# The gateway, in the namespace sbx, and a namespace for agents that has no other way out. See docs/gateway.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - service-account.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - autoscaler.yaml
  - network-policies.yaml
images:
  # No image is published. Build the Containerfile, push it, and name it here.
  - name: sbx-policy
    newName: registry.example.com/sbx-policy
    newTag: 0.1.0
