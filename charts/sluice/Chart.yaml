apiVersion: v2
name: sluice
description: Promotes releases across Kubernetes clusters, with Git as the only channel
type: application
# "make dist" stamps both with the release's version.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.30.0-0"
keywords: [gitops, promotion, continuous-delivery]
