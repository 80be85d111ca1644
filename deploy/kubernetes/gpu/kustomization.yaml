apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]

images:
  - { name: tercet-full, newName: tercet-cuda }

patches:
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: inference
        namespace: tercet
      spec:
        template:
          spec:
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: tercet
                env:
                  - { name: TERCET_DEVICE, value: cuda }
                resources:
                  requests: { memory: 16Gi }
                  limits: { memory: 32Gi, nvidia.com/gpu: 1 }
