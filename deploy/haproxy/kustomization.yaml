apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: tercet-proxy
    files: [haproxy.cfg]
