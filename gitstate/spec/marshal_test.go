package spec

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func writeAndLoad(t *testing.T, name string, value interface{ Marshal() ([]byte, error) }) *Definitions {
	t.Helper()
	data, err := value.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	defs := loadWith(name, string(data))
	if len(defs.Problems) > 0 {
		t.Fatalf("%v in\n%s", defs.Problems, data)
	}
	return defs
}

func TestTagsSurviveAWriteAndARead(t *testing.T) {
	for _, tag := range []string{"1.20", "0123456", "12e45", "true", "null", "No", "0x1f", "2026-01-02", "1.2.3+b", "release/1"} {
		want := Promotion{Override: "incident: 4711", SkipWaves: true, Release: Release{
			Name:      ReleaseName{41, 1},
			Manifests: Manifests{Commit: strings.Repeat("0123", 10)},
			Artifacts: map[string]Artifact{"api": {Repository: "localhost:5000/api", Tag: tag, Digest: someDigest}},
		}}
		wantEqual(t, writeAndLoad(t, shopFolder+"promotions/dev.yaml", want).Pipelines["shop"].Promotions["dev"], want)
	}
}

func TestAnyTextSurvivesAWriteAndARead(t *testing.T) {
	texts := []string{"", "false", "~", " a\n  b\r\n", "a # b", "x\n---\nkind: y", "<<", "\t", "\ufeff\u2028\x00", "a\n<<<<<<< b"}
	for seed := range 100 {
		texts = append(texts, rapid.String().Example(seed))
	}
	for _, text := range texts {
		control := Control{Paused: text, Retry: &Retry{Release: ReleaseName{Number: 2}, Attempt: 3}}
		wantEqual(t, writeAndLoad(t, shopFolder+"controls/dev.yaml", control).Pipelines["shop"].Controls["dev"], control)
		rejection := Rejection{Release: ReleaseName{Number: 2}, Reason: text, Digests: []string{someDigest, someCommit}}
		wantEqual(t, writeAndLoad(t, shopFolder+"rejections/r2.yaml", rejection).Pipelines["shop"].Rejections[rejection.Release], rejection)
		cluster := &Cluster{Name: "dev", Labels: map[string]string{"canary": "true"}, Vars: map[string]string{text: text}}
		wantEqual(t, writeAndLoad(t, devFile, cluster).Clusters["dev"], cluster)
	}
}

func TestWrittenFilesAreForPeopleToRead(t *testing.T) {
	data, err := Control{Paused: "database move", Retry: &Retry{Release: ReleaseName{Number: 42}, Attempt: 2}}.Marshal()
	wantEqual(t, err, nil)
	wantEqual(t, string(data), fileOf("Control", "paused: database move\nretry:\n  release: r42\n  attempt: 2"))
	wantEqual(t, writeAndLoad(t, shopFolder+"controls/dev.yaml", Control{}).Pipelines["shop"].Controls, map[string]Control{"dev": {}})
	for _, c := range []*Cluster{{Name: "Dev"}, {Name: "dev", Labels: map[string]string{"a b": "c"}}} {
		if _, err := c.Marshal(); err == nil {
			t.Errorf("%+v was written, but would not load", c)
		}
	}
}
