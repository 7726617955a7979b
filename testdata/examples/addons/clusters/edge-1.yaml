# This file is all that it takes. "standard" stands for a ClusterClass of yours.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: edge-1
  labels:
    addons-cert-manager: "true"
    region: eu
  annotations:
    # Without this, the cluster outlives its file.
    sluice.dev/prune: "true"
spec:
  topology:
    classRef: {name: standard}
    version: v1.34.1
