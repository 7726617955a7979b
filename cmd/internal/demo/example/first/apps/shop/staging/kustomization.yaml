resources:
  - ../base
replicas:
  - {name: shop, count: 1}
