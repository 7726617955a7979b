apiVersion: sluice.dev/v1
kind: Pipeline
spec:
  manifests: [apps/service]
  sources:
    - {name: search, image: registry.example.com/acme/search}
  poll: 2s
  defaults:
    render: {directory: apps/service, expand: true}
    promotion: auto
  stages:
    - {name: dev, clusters: [dev]}
    - {name: staging, clusters: [staging], after: [dev], soak: 2h}
    - {name: prod, clusters: [prod], after: [staging]}
