apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tercet

resources:
  - namespace.yaml
  - inference.yaml
  - tokenizer.yaml
  - parser.yaml
  - gateway.yaml
  - proxy.yaml
  - ../../haproxy

configMapGenerator:
  - name: tercet
    literals:
      - TERCET_MODEL=ibm-granite/granite-4.0-350m
      - TERCET_METRICS_PORT=9090

patches:
  - path: common.yaml
    target:
      labelSelector: app.kubernetes.io/name in (inference, tokenizer, parser, gateway)
      kind: Deployment|StatefulSet
