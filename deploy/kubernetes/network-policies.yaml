# These hold only where the cluster's network plugin enforces NetworkPolicy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-through-the-gateway
  namespace: sbx-agents
spec:
  podSelector: {}
  # With no rule for ingress, nobody can open a way out by connecting in.
  policyTypes: [Ingress, Egress]
  # DNS is left out on purpose: the cluster's resolver would carry data to any name server. The gateway looks names up.
  egress:
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: sbx
          podSelector:
            matchLabels:
              app.kubernetes.io/name: sbx-gateway
      ports:
        - port: 3128
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sbx-gateway
  namespace: sbx
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: sbx-gateway
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              sbx-policy/clients: "true"
      ports:
        - port: 3128
    - from:
        - namespaceSelector:
            matchLabels:
              sbx-policy/scrapers: "true"
      ports:
        - port: 9464
