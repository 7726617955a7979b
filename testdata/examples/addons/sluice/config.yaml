apiVersion: sluice.dev/v1
kind: Config
spec:
  pinniped:
    clusterSelector: {matchLabels: {tier: edge}}
    issuer: https://login.example.com
    authenticator: supervisor
  kasten:
    primary: mgmt
    clusterSelector: {matchLabels: {tier: edge}}
    ingress: https://kasten.example.com/k10/
