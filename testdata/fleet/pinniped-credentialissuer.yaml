apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: credentialissuers.config.concierge.pinniped.dev}
spec:
  group: config.concierge.pinniped.dev
  names: {kind: CredentialIssuer, plural: credentialissuers}
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
