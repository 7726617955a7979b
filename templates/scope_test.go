package templates_test

import (
	"strings"
	"testing"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/templates"
)

func scope() templates.Scope {
	r := request(spec.Render{}, nil)
	return templates.Scope{Pipeline: "shop", Stage: "dev", Cluster: r.Cluster, Release: r.Release}
}

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"plain ${HOME} {{ .x }} $$":                              "plain ${HOME} {{ .x }} $$",
		"${{pipeline.name}}/${{ stage.name }}":                   "shop/dev",
		"${{ release.name }} ${{ release.manifests.commit }}":    "r42 3f9c2a1b",
		"${{ release.id }}":                                      string(scope().Release.ID()),
		"${{ release.artifacts.api.tag }}":                       "1.20",
		"${{ release.artifacts.api.digest[7:11] }}":              "0123",
		"${{ release.artifacts.api.repository }}":                "ghcr.io/acme/api",
		"${{ release.artifacts.web-shop.tag }}":                  "0123456",
		`${{ release.artifacts["web-shop"].tag }}`:               "0123456",
		"${{ cluster.name }}.${{ cluster.vars.dns-zone }}":       "eu.eu.example",
		`${{ cluster.labels["topology.kubernetes.io/region"] }}`: "west",
		`${{ cluster.vars.size ?? "small" }}`:                    "small",
		`${{ cluster?.vars?.dns-zone ?? "none" }}`:               "eu.example",
		`${{ cluster.vars.a ?? cluster.vars.b ?? "c" }}`:         "c",
		`${{ cluster.vars?.size == nil }}`:                       "true",
		`${{ "size" in cluster.vars }}`:                          "false",
		`${{ cluster.labels.tier == "prod" ? 5 : 1 }}`:           "5",
		"${{ int(cluster.vars.replicas)-1 }}":                    "2",
		"${{ 4000000 / 2 }}":                                     "2000000",
		`${{ replace(release.artifacts.api.tag, ".", "-") }}`:    "1-20",
		`${{ split(release.artifacts.api.tag, ".")[-1] }}`:       "20",
		`${{ join([stage.name, cluster.name], "-") | upper() }}`: "DEV-EU",
		`${{ "}} cluster.vars.a-b \" }}" }}`:                     `}} cluster.vars.a-b " }}`,
		"$${{ github.sha }} ${{ stage.name }}":                   "${{ github.sha }} dev",
		`${{ "$" + stage.name }}`:                                "$dev",
		"${{ cluster.vars.hostile }}":                            scope().Cluster.Vars["hostile"],
	} {
		if got, err := scope().Expand(text); got != want || err != nil {
			t.Errorf("%s: got %q, %v, want %q", text, got, err, want)
		}
	}
}

func TestExpandRefuses(t *testing.T) {
	long := `"` + strings.Repeat("x", 300) + `"`
	for text, want := range map[string]string{
		"${{ stgae.name }}":                                  "unknown name stgae; the names are cluster, pipeline, release, stage",
		"${{ stage.nome }}":                                  "unknown name nome",
		`${{ cluster.var.size ?? "small" }}`:                 "unknown name var",
		`${{ release.artifacts.apj.tag ?? "x" }}`:            "api, web-shop",
		"${{ cluster.vars.size }}":                           "size is not set",
		`${{ cluster.vars.size == "" ? "a" : "b" }}`:         "size is not set",
		"${{ cluster.vars?.size }}":                          "no value",
		"${{ release.artifacts.api }}":                       "digest, repository, tag",
		"${{ cluster.vars }}":                                "list or a map",
		"${{ stage.name.first }}":                            "has no first",
		"${{ stage.name":                                     "no closing",
		"${{ }}":                                             "empty",
		"${{ 1 + }}":                                         "unexpected",
		"${{ 1 / 0 }}":                                       "finite",
		"${{ int(stage.name) }}":                             "int(dev)",
		"${{ bool(stage.name) }}":                            `"true" or "false"`,
		"${{ now() }}":                                       "now is not available",
		`${{ date("2026-01-01") }}`:                          "date is not available",
		"${{ first(keys(cluster.vars)) }}":                   "keys is not available",
		"${{ len($env) }}":                                   "unknown name",
		"${{ len(1..999999) }}":                              "ranges",
		`${{ let a = "x"; a + a }}`:                          "name a",
		"${{ " + strings.Repeat("1+", 600) + "1 }}":          "1024 characters",
		`${{ replace(` + long + `, "x", ` + long + `) }}`:    "64 KiB",
		`${{ join(split(` + long + `, ""), ` + long + `) }}`: "64 KiB",
		"${{ " + strings.Repeat("toBase64(", 60) + `"x"` + strings.Repeat(")", 60) + " }}": "64 KiB",
	} {
		if got, err := scope().Expand(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %.60q, %v, want an error with %q", text, got, err, want)
		}
	}
}

func TestExpandWithoutCluster(t *testing.T) {
	s := scope()
	s.Cluster = nil
	if _, err := s.Expand("${{ cluster.name }}"); err == nil || !strings.Contains(err.Error(), "no cluster") {
		t.Errorf("got %v, want an error that says there is no cluster", err)
	}
	if got, err := s.Expand(`${{ cluster.vars.size ?? stage.name }}`); got != "dev" || err != nil {
		t.Errorf("got %q, %v, want the default", got, err)
	}
}
