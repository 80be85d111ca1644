apiVersion: v1
kind: Service
metadata:
  name: tokenizer
spec:
  clusterIP: None # The proxy finds each replica in DNS.
  selector: { app.kubernetes.io/name: tokenizer }
  ports:
    - { name: grpc, port: 50052 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tokenizer
  labels: { app.kubernetes.io/name: tokenizer }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: tokenizer }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tokenizer }
    spec:
      containers:
        - name: tercet
          image: tercet-light:0.1.0
          args: [tokenizer]
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
          livenessProbe:
            httpGet: { path: /health, port: 9090 }
            timeoutSeconds: 5
      volumes:
        - { name: models, emptyDir: {} }
