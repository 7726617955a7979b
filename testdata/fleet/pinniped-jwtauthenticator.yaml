apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: jwtauthenticators.authentication.concierge.pinniped.dev}
spec:
  group: authentication.concierge.pinniped.dev
  names: {kind: JWTAuthenticator, plural: jwtauthenticators}
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
