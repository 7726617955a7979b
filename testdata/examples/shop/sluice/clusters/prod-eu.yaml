apiVersion: sluice.dev/v1
kind: Cluster
metadata:
  name: prod-eu
  labels:
    tier: prod
spec:
  vars:
    domain: prod-eu.example.com
  tenants:
    - pipelines: ["shop*"]
      namespaces: ["shop*"]
      requirePromotion: true
      analysisHosts: ["api.shop.svc:8080"]
