apiVersion: sluice.dev/v1
kind: Pipeline
spec:
  manifests: [apps/shop]
  sources:
    - {name: shop, image: registry.example.com/acme/shop}
  poll: 1s
  defaults:
    render: {kustomize: "apps/shop/${{ stage.name }}"}
    verify:
      - template: smoke # a Job, next to the workload
        args:
          image: registry.example.com/acme/shop@${{ release.artifacts.shop.digest }}
          cluster: ${{ cluster.name }}
    onFailure: rollback
  stages:
    - {name: dev, clusters: [dev], promotion: auto}
    - {name: staging, clusters: [staging], after: [dev], promotion: auto}
    - {name: prod, clusters: [prod], after: [staging], promotion: pullRequest}
