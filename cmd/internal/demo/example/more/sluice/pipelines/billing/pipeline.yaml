apiVersion: sluice.dev/v1
kind: Pipeline
spec:
  manifests: [apps/service]
  sources:
    - {name: billing, image: registry.example.com/acme/billing}
  poll: 2s
  defaults:
    render: {directory: apps/service, expand: true}
    promotion: auto
  stages:
    - {name: staging, clusters: [staging]}
    - name: prod
      clusters: [prod]
      after: [staging]
      windows:
        - {until: "2099-01-01", reason: closing the books}
