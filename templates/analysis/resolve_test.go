package analysis_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	upstream "github.com/argoproj/argo-rollouts/utils/analysis"
	"github.com/google/go-cmp/cmp"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/templates/analysis"
)

// document puts the first line of body on line 5.
func document(name, body string) string {
	return "apiVersion: argoproj.io/v1alpha1\nkind: AnalysisTemplate\nmetadata: {name: " + name + "}\nspec:\n" + body + "\n"
}

func clusterDocument(name, body string) string {
	return strings.Replace(document(name, body), "kind: ", "kind: Cluster", 1)
}

// probe is a spec with one web metric.
func probe(metric, url string) string {
	return fmt.Sprintf("  metrics: [{name: %q, provider: {web: {url: %q}}}]", metric, url)
}

// repo has a stage at pipeline.yaml:9, and files keyed by "own/..." and "shared/...".
type repo struct {
	files    map[string]string
	verify   []spec.Verification
	verifier spec.Verifier
}

func one(text string) repo {
	return repo{files: map[string]string{"own/t.yaml": text}, verify: []spec.Verification{{Template: "t"}}}
}

func (r repo) load() (*spec.Definitions, *spec.Pipeline, *spec.Stage, func(string) (string, error)) {
	p := &spec.Pipeline{Name: "shop", Analysis: spec.Files{}}
	defs := &spec.Definitions{Analysis: spec.Files{}, Pipelines: map[string]*spec.Pipeline{"shop": p}}
	for path, text := range r.files {
		if strings.HasPrefix(path, "own/") {
			p.Analysis[path] = []byte(text)
		} else {
			defs.Analysis[path] = []byte(text)
		}
	}
	stage := &spec.Stage{Name: "dev", Verifier: r.verifier}
	for _, entry := range r.verify {
		entry.Position = spec.Position{File: "pipeline.yaml", Line: 9}
		stage.Verify = append(stage.Verify, entry)
	}
	return defs, p, stage, func(text string) (string, error) {
		if strings.Contains(text, "${{ bad }}") {
			return "", errors.New("unknown name bad")
		}
		return strings.ReplaceAll(text, "${{ tag }}", "1.20"), nil
	}
}

func (r repo) resolve(t *testing.T) *analysis.Run {
	t.Helper()
	run, err := analysis.Resolve(r.load())
	if err != nil {
		t.Fatal(err)
	}
	return run
}

// urls gives each metric's URL as the engine will see it.
func urls(t *testing.T, run *analysis.Run) map[string]string {
	t.Helper()
	found := map[string]string{}
	for _, written := range run.Spec.Metrics {
		m, err := upstream.ResolveMetricArgs(written, run.Spec.Args)
		if err != nil {
			t.Fatal(err)
		}
		found[m.Name] = m.Provider.Web.URL
	}
	return found
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestAStageWithoutVerifyHasNoRun(t *testing.T) {
	if run := (repo{files: map[string]string{"own/broken.yaml": "{"}}).resolve(t); run != nil {
		t.Errorf("run = %v", run)
	}
}

func TestThePipelinesTemplateWinsOverTheSharedOne(t *testing.T) {
	run := repo{
		files: map[string]string{
			"own/a.yaml":    document("a", probe("a", "http://own")),
			"shared/a.yaml": document("a", probe("a", "http://shared")) + "---\n" + clusterDocument("b", probe("b", "http://shared")),
		},
		verify: []spec.Verification{{Template: "a"}, {Template: "b"}},
	}.resolve(t)
	same(t, urls(t, run), map[string]string{"a": "http://own", "b": "http://shared"})
}

func TestEachEntryHasItsOwnArgs(t *testing.T) {
	run := repo{
		files: map[string]string{"own/t.yaml": document("t",
			"  args: [{name: app}, {name: version, value: old}, {name: port, value: 80}]\n"+
				probe("up-{{args.app}}", "http://{{ args.app }}:{{args.port}}/{{args.version}}"))},
		verify: []spec.Verification{
			{Template: "t", Args: map[string]string{"app": "api", "version": "v${{ tag }}"}},
			{Template: "t", Args: map[string]string{"app": "web"}},
		},
	}.resolve(t)
	same(t, urls(t, run), map[string]string{"up-api": "http://api:80/v1.20", "up-web": "http://web:80/old"})
}

func TestAnArgsValueStaysText(t *testing.T) {
	const value = `a"b\c {{args.other}}`
	r := one(document("t", "  args: [{name: q}]\n"+probe("m", "http://host/{{args.q}}")))
	r.verify[0].Args = map[string]string{"q": value}
	same(t, urls(t, r.resolve(t))["m"], "http://host/"+value)
}

func TestAnArgWithoutQuotesIsUnderstood(t *testing.T) {
	run := one(document("t", "  args: [{name: u, value: 'http://h'}]\n  metrics: [{name: m, provider: {web: {url: {{ args.u }} }}}]")).resolve(t)
	same(t, urls(t, run)["m"], "http://h")
}

func TestASecretArgIsLeftToTheClusterUnlessTheStageSetsIt(t *testing.T) {
	r := one(document("t", "  args: [{name: url, valueFrom: {secretKeyRef: {name: s, key: k}}}]\n"+probe("m", "{{args.url}}")))
	if arg := r.resolve(t).Spec.Args[0]; arg.Value != nil || arg.ValueFrom.SecretKeyRef.Name != "s" {
		t.Errorf("arg = %+v", arg)
	}
	r.verify[0].Args = map[string]string{"url": "http://given"}
	if arg := r.resolve(t).Spec.Args[0]; arg.ValueFrom != nil || *arg.Value != "http://given" {
		t.Errorf("arg = %+v", arg)
	}
}

func TestANestedTemplateRunsOnce(t *testing.T) {
	const base = "  templates: [{templateName: base, clusterScope: true}]\n"
	run := repo{
		files: map[string]string{
			"own/t.yaml": document("top", "  templates: [{templateName: left}, {templateName: base}]") + "---\n" +
				document("left", base+probe("left", "http://{{args.host}}")) + "---\n" + document("base", base),
			"shared/base.yaml": clusterDocument("base", "  args: [{name: host, value: h}]\n"+probe("base", "http://base")),
		},
		verify: []spec.Verification{{Template: "top"}, {Template: "left"}},
	}.resolve(t)
	same(t, len(run.Spec.Metrics), 2)
	same(t, urls(t, run), map[string]string{"left": "http://h", "base": "http://base"})
}

func TestDryRunAndRetentionStayWithTheirEntry(t *testing.T) {
	run := repo{
		files: map[string]string{"own/t.yaml": document("gate", probe("trial.gate", "http://a")) + "---\n" +
			document("trial", "  dryRun: [{metricName: .*}]\n  measurementRetention: [{metricName: tri, limit: 30}]\n"+probe("trial", "http://b"))},
		verify: []spec.Verification{{Template: "gate"}, {Template: "trial"}},
	}.resolve(t)
	dry, err := upstream.GetDryRunMetrics(run.Spec.DryRun, run.Spec.Metrics)
	kept, err2 := upstream.GetMeasurementRetentionMetrics(run.Spec.MeasurementRetention, run.Spec.Metrics)
	if err != nil || err2 != nil || len(kept) != 1 || kept["trial"].Limit != 30 {
		t.Errorf("retention = %v, errors %v, %v", kept, err, err2)
	}
	same(t, dry, map[string]bool{"trial": true})
}

func TestFilesAsPeopleSaveThemGiveTheSameRun(t *testing.T) {
	clean := document("t", `  args:
  - {name: version, value: "1.20"}
  - {name: on, value: "true"}
  metrics:
  - name: a
    provider: {web: {url: "http://h", timeoutSeconds: 5, insecure: true}}
  - name: b
    provider: {web: {url: "http://h", timeoutSeconds: 5, insecure: true}}`)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := one(clean).resolve(t)
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"UTF-16":          string(wide),
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"bare scalars":    strings.NewReplacer(`"1.20"`, "1.20", `"true"`, "true", "5,", `"5",`, "insecure: true", "insecure: yes").Replace(clean),
		"null field":      clean + "    count:\n",
		"exported":        strings.Replace(clean, "{name: t}", "{name: t, namespace: x, creationTimestamp: 2024-01-01T00:00:00Z, generation: 3}", 1),
		"anchors":         strings.Replace(clean[:strings.Index(clean, "  - name: b")], "- name: a", "- &a\n    name: a", 1) + "  - {<<: *a, name: b}\n",
		"other kinds":     "apiVersion: v1\nkind: Service\nmetadata: {name: t}\n---\n" + clean,
	} {
		t.Run(name, func(t *testing.T) { same(t, one(text).resolve(t), want) })
	}
}

func TestDatadogGetsTheDefaultsOfItsCRD(t *testing.T) {
	d := one(document("t", "  metrics: [{name: m, provider: {datadog: {query: q}}}]")).resolve(t).Spec.Metrics[0].Provider.Datadog
	same(t, fmt.Sprint(d.Interval, " ", d.ApiVersion, " ", d.RequestTimeout), "5m v1 10s")
}

func TestTheDigestFollowsMeaning(t *testing.T) {
	text := document("t", `  args: [{name: v, value: a}]
  metrics:
  - {name: web, provider: {web: {url: "http://h", method: POST, jsonBody: {b: "<{{args.v}}>", a: [1, 2.5]}}}}
  - name: job
    provider: {job: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i, resources: {limits: {cpu: 0.5}}}]}}}}}`)
	r := one(text)
	run := r.resolve(t)
	data, err := json.Marshal(run)
	var stored analysis.Run
	if err != nil || json.Unmarshal(data, &stored) != nil {
		t.Fatal("no round trip", err)
	}
	same(t, stored.Digest(), run.Digest())
	same(t, one("# a comment\n"+text).resolve(t).Digest(), run.Digest())

	// What one caller does to its run must not reach the next through the cache.
	want := run.Digest()
	run.Spec.Metrics[0].Provider.Web.URL, *run.Spec.Args[0].Value = "changed", "changed"
	same(t, r.resolve(t).Digest(), want)

	r.verify[0].Args = map[string]string{"v": "b"}
	if r.resolve(t).Digest() == want {
		t.Error("another arg gave the same digest")
	}
}

func TestABrokenFileStopsOnlyStagesThatMayDependOnIt(t *testing.T) {
	r := repo{files: map[string]string{
		"own/syntax.yaml": document("shadow", "  metrics: [unclosed"),
		"own/mixed.yaml":  document("typo", "  metrcs: []") + "---\n" + document("neighbour", probe("m", "http://h")),
		"shared/all.yaml": document("shadow", probe("m", "http://h")) + "---\n" + document("typo", probe("m", "http://h")) + "---\n" + document("fine", probe("m", "http://h")),
	}}
	for name, want := range map[string]string{"shadow": "own/syntax.yaml", "typo": "own/mixed.yaml", "neighbour": "", "fine": ""} {
		r.verify = []spec.Verification{{Template: name}}
		_, err := analysis.Resolve(r.load())
		problem, _ := errors.AsType[spec.Problem](err)
		if problem.File != want || (err == nil) != (want == "") {
			t.Errorf("%s: error = %v, want one in %q", name, err, want)
		}
	}
	defs, _, _, _ := r.load()
	same(t, len(analysis.CheckFiles(defs)), 2)
}
