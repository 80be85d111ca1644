# What the pods of the four services have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      terminationGracePeriodSeconds: 40 # longer than the drain
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set TERCET_PORT.
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: tercet
          envFrom:
            - configMapRef: { name: tercet }
            - secretRef: { name: tercet, optional: true } # TERCET_API_KEY, HF_TOKEN
          # A first start downloads and converts the model.
          startupProbe:
            httpGet: { path: /health, port: 9090 }
            periodSeconds: 2
            failureThreshold: 3600
          readinessProbe:
            httpGet: { path: /health, port: 9090 }
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
