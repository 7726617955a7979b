apiVersion: sluice.dev/v1
kind: Pipeline
spec:
  manifests: [apps/service]
  sources:
    - {name: gateway, image: registry.example.com/acme/gateway}
  poll: 2s
  defaults:
    render: {directory: apps/service, expand: true}
    promotion: auto
  stages:
    - {name: dev, clusters: [dev]}
    - name: live
      after: [dev]
      clusters: [staging, prod]
      waves:
        - clusterSelector: {matchLabels: {tier: staging}}
      verify:
        - template: latency
          args:
            version: ${{ release.artifacts.gateway.tag }}
            cluster: ${{ cluster.name }}
      onFailure: rollback
