apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: smoke}
spec:
  args: [{name: tag}]
  metrics:
    - name: smoke
      provider:
        job:
          spec:
            backoffLimit: 0
            template:
              spec:
                restartPolicy: Never
                containers:
                  - name: test
                    image: shell
                    env: [{name: TAG, value: "{{args.tag}}"}]
                    command: [sh, -c]
                    args:
                      - |
                        echo "testing $TAG"
                        case $TAG in *.13) echo "the cart of $TAG is empty" >&2; exit 1 ;; esac
