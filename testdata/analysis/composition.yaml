# Several metrics and templates in one run. A template without "want" is only nested.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: worst-metric-wins
  annotations: {want: Failed}
spec:
  metrics:
  - name: good
    successCondition: result == 1
    provider:
      web: {url: "$SERVICE/sequence/1"}
  - name: bad
    successCondition: result == 1
    provider:
      web: {url: "$SERVICE/sequence/0"}
  - name: broken
    successCondition: result == 1
    consecutiveErrorLimit: 0
    provider:
      web: {url: "$SERVICE/sequence/500"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: failure-ends-the-others
  annotations: {want: Failed}
spec:
  metrics:
  - name: bad
    successCondition: result == 1
    provider:
      web: {url: "$SERVICE/sequence/0"}
  - name: slow
    successCondition: result == 1
    interval: 1h
    count: 2
    provider:
      web: {url: "$SERVICE/sequence/1"}
  - name: late
    initialDelay: 1h
    provider:
      web: {url: "$SERVICE/sequence/1"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: dry-run-fails
  annotations: {want: Successful}
spec:
  dryRun: [{metricName: trial-.*}]
  metrics:
  - name: gate
    successCondition: result == 1
    provider:
      web: {url: "$SERVICE/sequence/1"}
  - name: trial-a
    successCondition: result == 1
    provider:
      web: {url: "$SERVICE/sequence/0"}
  - name: trial-b
    successCondition: result == 1
    consecutiveErrorLimit: 0
    provider:
      web: {url: "$SERVICE/sequence/500"}
---
apiVersion: argoproj.io/v1alpha1
kind: ClusterAnalysisTemplate
metadata:
  name: cluster-template
  annotations: {want: Successful}
spec:
  args:
  - {name: answer, value: "1"}
  metrics:
  - name: shared
    successCondition: result == 1
    provider:
      web: {url: "$SERVICE/sequence/{{args.answer}}"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: part
spec:
  templates: [{templateName: cluster-template, clusterScope: true}]
  metrics:
  - name: part
    successCondition: result > {{args.answer}}
    provider:
      web: {url: "$SERVICE/sequence/2"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: nested
  annotations: {want: Successful}
spec:
  templates:
  - {templateName: part}
  - {templateName: cluster-template, clusterScope: true}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: nested-failure
  annotations: {want: Failed}
spec:
  templates: [{templateName: part}]
  metrics:
  - name: own
    successCondition: result == 1
    provider:
      web: {url: "$SERVICE/sequence/0"}
