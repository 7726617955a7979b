apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: bootstraps.dist.kio.kasten.io}
spec:
  group: dist.kio.kasten.io
  names: {kind: Bootstrap, plural: bootstraps}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.dist.kio.kasten.io}
spec:
  group: dist.kio.kasten.io
  names: {kind: Cluster, plural: clusters}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
