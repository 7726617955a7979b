resources:
  - deployment.yaml
configMapGenerator:
  - name: settings
    envs: [settings.env]
