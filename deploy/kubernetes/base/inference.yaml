apiVersion: v1
kind: Service
metadata:
  name: inference
spec:
  clusterIP: None # The proxy finds each replica in DNS.
  selector: { app.kubernetes.io/name: inference }
  ports:
    - { name: grpc, port: 50053 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: inference
  labels: { app.kubernetes.io/name: inference }
spec:
  replicas: 2
  serviceName: inference
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: inference }
  template:
    metadata:
      labels: { app.kubernetes.io/name: inference }
    spec:
      containers:
        - name: tercet
          image: tercet-full:0.1.0
          args: [inference]
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 8Gi }
          livenessProbe:
            httpGet: { path: /health, port: 9090 }
            timeoutSeconds: 5
  volumeClaimTemplates:
    - metadata: { name: models }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
