# Counts and limits. Where "upstream" is given, Sluice refuses a pass without a successful measurement.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: count
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    interval: 1s
    count: 3
    provider:
      web: {url: "$SERVICE/sequence/1"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: count-from-arg
  annotations: {want: Successful}
spec:
  args:
  - {name: times, value: "2"}
  metrics:
  - name: m
    successCondition: result == 1
    interval: 1s
    count: "{{args.times}}"
    provider:
      web: {url: "$SERVICE/sequence/1"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: first-failure-ends
  annotations: {want: Failed}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    interval: 1s
    count: 3
    provider:
      web: {url: "$SERVICE/sequence/1,0,1"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: failure-within-limit
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    interval: 1s
    count: 3
    failureLimit: 1
    provider:
      web: {url: "$SERVICE/sequence/1,0,1"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: failures-over-limit
  annotations: {want: Failed}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    interval: 1s
    count: 4
    failureLimit: 1
    provider:
      web: {url: "$SERVICE/sequence/0,1,0"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: only-tolerated-failures
  annotations: {want: Failed, upstream: Successful}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    count: 1
    failureLimit: 1
    provider:
      web: {url: "$SERVICE/sequence/0"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: inconclusive-within-limit
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    failureCondition: result == 0
    interval: 1s
    count: 2
    inconclusiveLimit: 1
    provider:
      web: {url: "$SERVICE/sequence/3,1"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: inconclusive-over-limit
  annotations: {want: Inconclusive}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    failureCondition: result == 0
    interval: 1s
    count: 3
    inconclusiveLimit: 1
    provider:
      web: {url: "$SERVICE/sequence/3,3"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: only-tolerated-inconclusives
  annotations: {want: Inconclusive, upstream: Successful}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    failureCondition: result == 0
    inconclusiveLimit: 1
    provider:
      web: {url: "$SERVICE/sequence/3"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: error-then-success
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    provider:
      web: {url: "$SERVICE/sequence/503,1"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: errors-over-limit
  annotations: {want: Error}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    consecutiveErrorLimit: 1
    provider:
      web: {url: "$SERVICE/sequence/503"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: consecutive-successes
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    interval: 1s
    failureLimit: -1
    consecutiveSuccessLimit: 2
    provider:
      web: {url: "$SERVICE/sequence/1,0,1,1"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: consecutive-successes-missed
  annotations: {want: Failed}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    interval: 1s
    count: 3
    failureLimit: -1
    consecutiveSuccessLimit: 2
    provider:
      web: {url: "$SERVICE/sequence/1,0,1"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: neither-limit-reached
  annotations: {want: Inconclusive}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    interval: 1s
    count: 3
    failureLimit: 1
    consecutiveSuccessLimit: 2
    provider:
      web: {url: "$SERVICE/sequence/1,0,1"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: initial-delay
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    initialDelay: 2s
    provider:
      web: {url: "$SERVICE/sequence/1"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: retention
  annotations: {want: Successful}
spec:
  measurementRetention: [{metricName: m, limit: 2}]
  metrics:
  - name: m
    interval: 1s
    count: 4
    provider:
      web: {url: "$SERVICE/sequence/1,2,3,4"}
