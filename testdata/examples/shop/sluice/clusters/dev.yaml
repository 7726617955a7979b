apiVersion: sluice.dev/v1
kind: Cluster
metadata:
  name: dev
  labels:
    tier: dev
spec:
  vars:
    domain: dev.example.com
