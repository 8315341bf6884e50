apiVersion: v1
kind: Service
metadata:
  name: sbx-gateway
  namespace: sbx
spec:
  selector:
    app.kubernetes.io/name: sbx-gateway
  ports:
    - name: proxy
      port: 3128
      targetPort: proxy
