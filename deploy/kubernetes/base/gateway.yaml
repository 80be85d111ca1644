apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  clusterIP: None # The proxy finds each replica in DNS.
  selector: { app.kubernetes.io/name: gateway }
  ports:
    - { name: grpc, port: 50051 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  labels: { app.kubernetes.io/name: gateway }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: gateway }
    spec:
      containers:
        - name: tercet
          image: tercet-light:0.1.0
          args: [gateway]
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 2Gi }
          env:
            - { name: TERCET_TOKENIZER_ADDRESS, value: "proxy:50052" }
            - { name: TERCET_INFERENCE_ADDRESS, value: "proxy:50053" }
            - { name: TERCET_PARSER_ADDRESS, value: "proxy:50054" }
          # Its health also fails when another service's does, which no restart would mend.
          livenessProbe:
            httpGet: { path: /metrics, port: 9090 }
            timeoutSeconds: 5
      volumes:
        - { name: models, emptyDir: {} }
