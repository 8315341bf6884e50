apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sbx-gateway
  namespace: sbx
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sbx-gateway
