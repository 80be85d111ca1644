# What callers use.
apiVersion: v1
kind: Service
metadata:
  name: tercet
spec:
  selector: { app.kubernetes.io/name: proxy }
  ports:
    - { name: http, port: 8000 }
    - { name: grpc, port: 50051 }
---
# What the gateways use.
apiVersion: v1
kind: Service
metadata:
  name: proxy
spec:
  selector: { app.kubernetes.io/name: proxy }
  ports:
    - { name: tokenizer, port: 50052 }
    - { name: inference, port: 50053 }
    - { name: parser, port: 50054 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: proxy
  labels: { app.kubernetes.io/name: proxy }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: proxy }
  template:
    metadata:
      labels: { app.kubernetes.io/name: proxy }
    spec:
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: haproxy
          image: haproxy:2.8-alpine
          env:
            - name: NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - { name: DOMAIN, value: .$(NAMESPACE).svc.cluster.local }
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 1Gi }
          readinessProbe:
            tcpSocket: { port: 8000 }
          livenessProbe:
            tcpSocket: { port: 8000 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /usr/local/etc/haproxy }
      volumes:
        - name: config
          configMap: { name: tercet-proxy }
