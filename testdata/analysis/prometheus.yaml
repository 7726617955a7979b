# These query a real Prometheus, which scrapes only itself.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: prometheus-scraped
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    successCondition: result[0] == 1
    provider:
      prometheus:
        address: $PROMETHEUS
        query: up{job="self"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: prometheus-scalar
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    successCondition: result >= 0.95
    interval: 1s
    count: 2
    provider:
      prometheus:
        address: $PROMETHEUS
        query: scalar(vector(0.99))
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: prometheus-fails
  annotations: {want: Failed}
spec:
  metrics:
  - name: m
    successCondition: result[0] >= 0.95
    provider:
      prometheus:
        address: $PROMETHEUS
        query: vector(0.5)
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: prometheus-nan
  annotations: {want: Inconclusive}
spec:
  metrics:
  - name: m
    successCondition: result[0] >= 0.95
    failureCondition: result[0] < 0.95
    provider:
      prometheus:
        address: $PROMETHEUS
        query: vector(0) / vector(0)
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: prometheus-no-data
  annotations: {want: Error}
spec:
  metrics:
  - name: m
    successCondition: result[0] == 1
    consecutiveErrorLimit: 0
    provider:
      prometheus:
        address: $PROMETHEUS
        query: absent_series
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: prometheus-no-data-allowed
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    successCondition: len(result) == 0 || result[0] == 1
    provider:
      prometheus:
        address: $PROMETHEUS
        query: absent_series
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: prometheus-bad-query
  annotations: {want: Error}
spec:
  metrics:
  - name: m
    successCondition: result == 1
    consecutiveErrorLimit: 0
    provider:
      prometheus:
        address: $PROMETHEUS
        query: sum((
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: prometheus-range
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    successCondition: "len(result) == 3 && all(result, # == 2)"
    provider:
      prometheus:
        address: $PROMETHEUS
        query: vector(2)
        headers: [{key: X-Scope-OrgID, value: shop}]
        rangeQuery: {start: 'date("2024-01-01")', end: 'date("2024-01-01") + duration("2m")', step: 1m}
