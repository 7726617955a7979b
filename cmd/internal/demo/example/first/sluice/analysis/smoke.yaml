# An ordinary Argo Rollouts template. No cluster needs Argo Rollouts to run it.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: smoke
spec:
  args:
    - name: image
    - name: cluster
  metrics:
    - name: selftest
      provider:
        job:
          spec:
            backoffLimit: 0
            template:
              spec:
                restartPolicy: Never
                containers:
                  - name: test
                    image: "{{args.image}}"
                    args: [selftest]
                    env:
                      - {name: CLUSTER, value: "{{args.cluster}}"}
