apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: latency
spec:
  args:
    - name: version
    - name: cluster
  metrics:
    - name: latency-p99
      interval: 1s
      count: 8
      failureLimit: 1
      successCondition: result < 380
      provider:
        web:
          url: "http://metrics.example.com/?version={{args.version}}&cluster={{args.cluster}}"
          jsonPath: "{$.p99}"
