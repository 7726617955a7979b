apiVersion: sluice.dev/v1
kind: Cluster
spec:
  registers:
    names: ["edge-*"]
    namespaces: [fleet]
    labels: ["addons-*", region]
    template:
      labels: {tier: edge}
    argocd: true
