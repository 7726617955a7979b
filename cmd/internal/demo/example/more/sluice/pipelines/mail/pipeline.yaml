apiVersion: sluice.dev/v1
kind: Pipeline
spec:
  manifests: [apps/service]
  sources:
    - {name: mail, image: registry.example.com/acme/mail}
  poll: 2s
  defaults:
    render: {directory: apps/service, expand: true}
  stages:
    - {name: staging, clusters: [staging], promotion: auto}
    - {name: prod, clusters: [prod], after: [staging]}
