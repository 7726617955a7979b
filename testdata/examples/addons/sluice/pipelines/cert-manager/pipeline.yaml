# A label on the Cluster puts cert-manager there, and taking the label off removes it.
apiVersion: sluice.dev/v1
kind: Pipeline
spec:
  watcher: mgmt
  sources:
    - {name: cert-manager, chart: "oci://quay.io/jetstack/charts/cert-manager", semver: "1.x"}
  stages:
    - name: edge
      clusterSelector: {matchLabels: {addons-cert-manager: "true"}}
      promotion: auto
      dependsOn: [cni]
      waves:
        - percent: 25
      onRemove: delete
      namespace: cert-manager
      render:
        helm:
          chart: cert-manager
          values: {crds: {enabled: true}}
