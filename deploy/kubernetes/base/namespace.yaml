apiVersion: v1
kind: Namespace
metadata:
  name: tercet
  labels:
    pod-security.kubernetes.io/enforce: restricted
