apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sbx-gateway
  namespace: sbx
spec:
  maxUnavailable: 1
  # A stale bundle makes every replica unready, and that must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sbx-gateway
