# An agent's pod that goes through the gateway. Put your own image and command in it. See docs/gateway.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: coder
  namespace: sbx-agents
automountServiceAccountToken: false
---
apiVersion: v1
kind: Pod
metadata:
  name: coder
  namespace: sbx-agents
spec:
  serviceAccountName: coder
  restartPolicy: Never
  containers:
    - name: agent
      image: registry.example.com/my-agent
      command:
        - sh
        - -ec
        - |
          proxy="http://oidc:$(cat /run/sbx/token)@$(cat /run/sbx/address)"
          export HTTPS_PROXY="$proxy" HTTP_PROXY="$proxy" https_proxy="$proxy" http_proxy="$proxy"
          cat /etc/ssl/certs/ca-certificates.crt /run/sbx/ca.pem > /tmp/roots.pem
          export SSL_CERT_FILE=/tmp/roots.pem CURL_CA_BUNDLE=/tmp/roots.pem REQUESTS_CA_BUNDLE=/tmp/roots.pem
          export GIT_SSL_CAINFO=/tmp/roots.pem NODE_EXTRA_CA_CERTS=/run/sbx/ca.pem
          export AWS_CA_BUNDLE=/tmp/roots.pem GIT_HTTP_PROXY_AUTHMETHOD=basic
          exec "$@"
        - sh
      args: [curl, -sS, "https://example.com/"]
      volumeMounts:
        - name: sbx
          mountPath: /run/sbx
          readOnly: true
  volumes:
    - name: sbx
      projected:
        sources:
          - serviceAccountToken:
              path: token
              audience: sbx
              # The variables are set once, so the token has to last as long as the agent runs.
              expirationSeconds: 28800
          - configMap:
              name: sbx-gateway
