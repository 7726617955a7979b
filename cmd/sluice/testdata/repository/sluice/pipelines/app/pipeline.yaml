apiVersion: sluice.dev/v1
kind: Pipeline
spec:
  manifests: [app]
  sources:
    - {name: api, image: "$IMAGE"}
  poll: 500ms
  defaults:
    namespace: $NAMESPACE
    render: {directory: app}
  stages:
    - {name: dev, clusters: [dev], promotion: auto}
    - name: prod
      after: [dev]
      clusters: [prod]
      verify:
        - template: smoke
          args: {tag: "${{ release.artifacts.api.tag }}"}
      onFailure: rollback
