apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: vclusters.infrastructure.cluster.x-k8s.io}
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: VCluster, plural: vclusters}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: tanzukubernetesclusters.run.tanzu.vmware.com}
spec:
  group: run.tanzu.vmware.com
  names: {kind: TanzuKubernetesCluster, plural: tanzukubernetesclusters}
  scope: Namespaced
  versions:
    - name: v1alpha3
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
