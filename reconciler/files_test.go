package reconciler_test

import (
	"fmt"
	"strings"
)

const probeTemplate = `apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: probe}
spec:
  args: [{name: path}]
  metrics:
    - name: probe
      consecutiveErrorLimit: 0
      successCondition: result == true
      provider:
        web: {url: "$PROBE/{{args.path}}", jsonPath: "{$.ok}", timeoutSeconds: 120}
`

// probed is a stage field that verifies against the world's endpoint.
const probed = `verify: [{template: probe, args: {path: "${{ cluster.name }}/${{ release.name }}"}}]`

// withImage is a pipeline field that follows the world's image.
const withImage = `sources: [{name: api, image: "$IMAGE"}]
  poll: 300ms`

const (
	autoDev     = `name: dev, clusters: [dev], promotion: auto`
	autoStaging = `name: staging, after: [dev], clusters: [staging], promotion: auto`
)

func clusterFile(name, labels, spec string) files {
	return files{"sluice/clusters/" + name + ".yaml": fmt.Sprintf(
		"apiVersion: sluice.dev/v1\nkind: Cluster\nmetadata: {name: %s, labels: {%s}}\nspec: {%s}\n", name, labels, spec)}
}

// pipeline defines "app", which deploys the folder app to the namespace $ID-CLUSTER. Each stage is a list of fields.
func pipeline(fields string, stages ...string) files { return namedPipeline("app", fields, stages...) }

func namedPipeline(name, fields string, stages ...string) files {
	return files{"sluice/pipelines/" + name + "/pipeline.yaml": fmt.Sprintf(`apiVersion: sluice.dev/v1
kind: Pipeline
spec:
  manifests: [%[1]s]
  %[2]s
  defaults:
    namespace: "$ID-${{ cluster.name }}"
    render: {directory: %[1]s, expand: true}
  stages:
    - {%[3]s}
`, name, fields, strings.Join(stages, "}\n    - {"))}
}

func configMap(name, value string, annotations ...string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, annotations: {%s}}\ndata: {value: %q}\n",
		name, strings.Join(annotations, ", "), value)
}

// version sets the value of the ConfigMap "version".
func version(value string) files { return files{"app/version.yaml": configMap("version", value)} }

// deployment gives a Deployment "api" whose container has the given fields.
func deployment(container string) files {
	return files{"app/api.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers: [{name: api, ` + container + `}]
`}
}

func jobSpec(script, container string) string {
	return fmt.Sprintf(`{backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: shell, command: [sh, -c, %q], %s}]}}}`, script, container)
}

// jobTemplate replaces the template "probe" by a Job.
func jobTemplate(script, container string) files {
	return files{"sluice/analysis/probe.yaml": `apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: probe}
spec:
  args: [{name: path}]
  metrics:
    - {name: job, provider: {job: {spec: ` + jobSpec(script, container) + `}}}
`}
}

func control(stage, spec string) files {
	return files{"sluice/pipelines/app/controls/" + stage + ".yaml": "apiVersion: sluice.dev/v1\nkind: Control\nspec: {" + spec + "}\n"}
}

func rejection(release string) files {
	return files{"sluice/pipelines/app/rejections/" + release + ".yaml": "apiVersion: sluice.dev/v1\nkind: Rejection\nspec: {release: " + release + "}\n"}
}

func config(spec string) files {
	return files{"sluice/config.yaml": "apiVersion: sluice.dev/v1\nkind: Config\nspec: {" + spec + "}\n"}
}
