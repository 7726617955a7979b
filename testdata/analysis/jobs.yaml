# A Job whose image cannot be pulled is an Error for Sluice, and Inconclusive upstream.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: job-passes
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    provider:
      job:
        spec:
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
              - name: test
                image: registry.invalid/shell
                command: [sh, -c, 'echo fine']
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: job-fails
  annotations: {want: Failed}
spec:
  metrics:
  - name: m
    provider:
      job:
        spec:
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
              - name: test
                image: registry.invalid/shell
                command: [sh, -c, 'echo broken; exit 1']
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: job-fails-twice
  annotations: {want: Failed}
spec:
  metrics:
  - name: m
    provider:
      job:
        spec:
          backoffLimit: 1
          template:
            spec:
              restartPolicy: Never
              containers:
              - name: test
                image: registry.invalid/shell
                command: [sh, -c, 'exit 1']
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: job-count
  annotations: {want: Successful}
spec:
  metrics:
  - name: m
    interval: 1s
    count: 2
    provider:
      job:
        spec:
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
              - name: test
                image: registry.invalid/shell
                command: [sh, -c, 'true']
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: job-with-secret
  annotations: {want: Successful}
spec:
  args:
  - {name: token, valueFrom: {secretKeyRef: {name: creds, key: token}}}
  metrics:
  - name: m
    provider:
      job:
        spec:
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
              - name: test
                image: registry.invalid/shell
                command: [sh, -c, 'echo "$TOKEN"; test "$TOKEN" = "{{args.token}}"']
                env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: creds, key: token}}}]
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: job-stopped-by-failure
  annotations: {want: Failed}
spec:
  metrics:
  - name: long
    provider:
      job:
        spec:
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
              - name: test
                image: registry.invalid/shell
                command: [sh, -c, 'sleep 600']
  - name: bad
    successCondition: result == 1
    provider:
      web: {url: "$SERVICE/sequence/0"}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: job-image-missing
  annotations: {want: Error, upstream: Inconclusive}
spec:
  metrics:
  - name: m
    provider:
      job:
        spec:
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
              - name: test
                image: registry.invalid/unpullable
                command: [sh, -c, 'true']
