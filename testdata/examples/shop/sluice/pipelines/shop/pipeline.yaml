apiVersion: sluice.dev/v1
kind: Pipeline
metadata:
  name: shop
spec:
  manifests: [apps/shop]
  sources:
    - name: api
      image: registry.example.com/shop/api
      semver: ">=1.0.0"
  defaults:
    namespace: shop
    render:
      kustomize: "apps/shop/envs/${{ stage.name }}"
    verify:
      - template: smoke
        args:
          url: http://api.shop.svc:8080/version
          version: "${{ release.artifacts.api.tag }}"
  stages:
    - name: dev
      clusters: [dev]
      promotion: auto
    - name: staging
      after: [dev]
      clusters: [staging]
      promotion: auto
      soak: 30m
    - name: prod
      after: [staging]
      clusterSelector:
        matchLabels: {tier: prod}
      onFailure: rollback
