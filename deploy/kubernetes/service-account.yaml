# It needs no role: every service account may read the keys that its cluster signs tokens with.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sbx-gateway
  namespace: sbx
