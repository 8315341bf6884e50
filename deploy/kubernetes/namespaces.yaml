# The two are apart because whoever may make a pod in a namespace can read all its Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: sbx
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: sbx-agents
  labels:
    sbx-policy/clients: "true"
    # This refuses privileged pods and those on the node's network, which a NetworkPolicy does not hold.
    pod-security.kubernetes.io/enforce: baseline
