apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: smoke
spec:
  args:
    - name: url
    - name: version
  metrics:
    - name: serves-the-release
      count: 3
      interval: 10s
      successCondition: result == "{{args.version}}"
      provider:
        web:
          url: "{{args.url}}"
          jsonPath: "{$.version}"
