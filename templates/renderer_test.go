package templates_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/templates"
)

const endless = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}"

func limited(t *testing.T, limits templates.Limits) *templates.Renderer {
	r := templates.NewRenderer(limits)
	t.Cleanup(r.Close)
	return r
}

func TestRunawayTemplateMeetsTheTimeLimit(t *testing.T) {
	wantProblem(t, limited(t, templates.Limits{Time: 300 * time.Millisecond}), chart(endless, nil), atRender, "longer than 300ms")
}

func TestRunawayTemplateMeetsTheMemoryLimit(t *testing.T) {
	r := limited(t, templates.Limits{Memory: 64 << 20, Workers: 1})
	for name, template := range map[string]string{
		"growing":   `{{ $s := "x" }}{{ range until 40 }}{{ $s = print $s $s }}{{ end }}`,
		"at once":   `{{ repeat 4000000000 "x" | len }}`,
		"recursion": `{{ $d := dict }}{{ $_ := set $d "self" $d }}{{ print $d }}`,
	} {
		t.Run(name, func(t *testing.T) { wantProblem(t, r, chart(template, nil), atRender, "more than 64MiB of memory") })
	}
	if _, err := r.Render(t.Context(), chart(deployment, nil)); err != nil {
		t.Errorf("the next render failed: %v", err)
	}
	wantProblem(t, r, request(directory, files{"app/big": strings.Repeat("x", 17<<20)}), atRender, "larger than 16MiB")
}

func TestOutputLimits(t *testing.T) {
	r := limited(t, templates.Limits{Objects: 2, Output: 1 << 10})
	wantProblem(t, r, request(directory, files{"app/a.yaml": documents(configMap("a"), configMap("b"), configMap("c"))}), atRender, "3 objects, and the limit is 2")
	wantProblem(t, r, chart(output(`{{ repeat 2000 "x" }}`), nil), atRender, "larger than 1KiB")
}

func TestCancelledRenderIsNoFaultOfTheInput(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := renderer.Render(ctx, chart(endless, nil)); !errors.Is(err, context.DeadlineExceeded) || errors.As(err, new(spec.Problem)) {
		t.Errorf("got %v, want the context's error", err)
	}
	wantObjects(t, render(t, chart(deployment, nil)), "Deployment shop/api")
}

func TestMessagesAreSafeToPrint(t *testing.T) {
	_, err := renderer.Render(t.Context(), chart(`{{ fail (print "\x1b[2J\n" (repeat 9000 "é") "end") }}`, nil))
	if err == nil || len(err.Error()) > 2100 || strings.ContainsAny(err.Error(), "\x1b\n") || !strings.HasSuffix(err.Error(), "end") {
		t.Errorf("got %q", err)
	}
}

func BenchmarkRender(b *testing.B) {
	for name, r := range map[string]templates.Request{
		"directory": request(spec.Render{Directory: "app", Expand: true}, files{"app/a.yaml": documents(deployment, configMap("${{ stage.name }}"))}),
		"kustomize": request(kustomization, overlay()),
		"helm":      chart(documents(deployment, configMap("{{ .Release.Name }}")), nil),
	} {
		b.Run(name, func(b *testing.B) {
			render(b, r)
			for b.Loop() {
				render(b, r)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "renders/s")
		})
	}
}
