apiVersion: apps/v1
kind: Deployment
metadata:
  name: sbx-gateway
  namespace: sbx
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: sbx-gateway
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sbx-gateway
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: state
    spec:
      serviceAccountName: sbx-gateway
      enableServiceLinks: false
      # --drain, and 30 s more for the last decisions to leave.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      # With the usual 5, an allowed name would first be looked up below each of the cluster's own domains.
      dnsConfig:
        options:
          - name: ndots
            value: "1"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sbx-gateway
      containers:
        - name: gateway
          image: sbx-policy
          args:
            - daemon
            - start
            - --listen=0.0.0.0:3128
            - --health=0.0.0.0:8080
            - --metrics=0.0.0.0:9464
            - --drain=60s
            - --log-stdout
          env:
            - name: SBX_HOME
              value: /var/lib/sbx
          envFrom:
            # The OTEL_ variables. It is a Secret, as their headers may hold the collector's key.
            - secretRef:
                name: sbx-otlp
                optional: true
          ports:
            - name: proxy
              containerPort: 3128
            - name: health
              containerPort: 8080
            - name: metrics
              containerPort: 9464
          startupProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
              # For the log.
              ephemeral-storage: 1Gi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # None has a subPath, as Kubernetes does not update such a mount.
          volumeMounts:
            - name: state
              mountPath: /var/lib/sbx
            - name: policy
              mountPath: /etc/sbx-policy
              readOnly: true
            - name: ca
              mountPath: /var/lib/sbx/ca
              readOnly: true
            - name: secrets
              mountPath: /var/lib/sbx/mounted-secrets
              readOnly: true
      volumes:
        - name: state
          emptyDir: {}
        - name: policy
          configMap:
            name: sbx-policy
        - name: ca
          secret:
            secretName: sbx-ca
            defaultMode: 0440
            items:
              - key: tls.crt
                path: ca.pem
              - key: tls.key
                path: ca-key.pem
        - name: secrets
          secret:
            secretName: sbx-secrets
            defaultMode: 0440
            optional: true
