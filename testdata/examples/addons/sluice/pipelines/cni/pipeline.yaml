# Every member gets the CNI.
apiVersion: sluice.dev/v1
kind: Pipeline
spec:
  manifests: [addons/cni]
  watcher: mgmt
  sources:
    - {name: cilium, chart: "oci://quay.io/cilium/charts/cilium", semver: "1.x"}
  stages:
    - name: edge
      clusterSelector: {matchLabels: {tier: edge}}
      promotion: auto
      namespace: kube-system
      render:
        helm: {chart: cilium, releaseName: cilium, valuesFiles: [addons/cni/values.yaml]}
