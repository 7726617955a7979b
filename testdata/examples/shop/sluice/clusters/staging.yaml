apiVersion: sluice.dev/v1
kind: Cluster
metadata:
  name: staging
  labels:
    tier: staging
spec:
  vars:
    domain: staging.example.com
