apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterresourcesets.addons.cluster.x-k8s.io}
spec:
  group: addons.cluster.x-k8s.io
  names: {kind: ClusterResourceSet, plural: clusterresourcesets}
  scope: Namespaced
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
