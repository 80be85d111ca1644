apiVersion: v1
kind: Service
metadata:
  name: parser
spec:
  clusterIP: None # The proxy finds each replica in DNS.
  selector: { app.kubernetes.io/name: parser }
  ports:
    - { name: grpc, port: 50054 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: parser
  labels: { app.kubernetes.io/name: parser }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: parser }
  template:
    metadata:
      labels: { app.kubernetes.io/name: parser }
    spec:
      containers:
        - name: tercet
          image: tercet-light:0.1.0
          args: [parser]
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          livenessProbe:
            httpGet: { path: /health, port: 9090 }
            timeoutSeconds: 5
      volumes:
        - { name: models, emptyDir: {} }
