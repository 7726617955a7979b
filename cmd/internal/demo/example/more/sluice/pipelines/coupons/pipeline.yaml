apiVersion: sluice.dev/v1
kind: Pipeline
spec:
  manifests: [apps/service]
  sources:
    - {name: coupons, image: registry.example.com/acme/coupons}
  poll: 2s
  defaults:
    render: {directory: apps/service, expand: true}
    promotion: auto
  stages:
    - name: dev
      clusters: [dev]
      verify:
        - template: smoke
          args:
            image: registry.example.com/acme/coupons@${{ release.artifacts.coupons.digest }}
            cluster: ${{ cluster.name }}
    - {name: prod, clusters: [prod], after: [dev]}
