package reconciler_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"regexp"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAClockThatRanAheadPutsOffNoVerification(t *testing.T) {
	w := newWorld(t, "dev")
	w.commit(version("1"), pipeline("", autoDev+", "+probed))
	stop := w.run("dev")
	w.await("dev", "r1 Passed")
	stop()

	secret := must(w.records("dev").List(t.Context(), metav1.ListOptions{LabelSelector: "sluice.dev/record=stage"}))(t).Items[0]
	record := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(secret.Data["json.gz"])))(t)))(t)
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	must(zip.Write(regexp.MustCompile(`"20\d\d(-\d\d-\d\dT)`).ReplaceAll(record, []byte(`"2100$1`))))(t)
	w.check(zip.Close())
	secret.Data["json.gz"] = packed.Bytes()
	must(w.records("dev").Update(t.Context(), &secret, metav1.UpdateOptions{}))(t)

	w.failProbes("/dev/r1")
	w.commit(pipeline("", autoDev+`, reverify: "@every 1s", `+probed))
	w.run("dev")
	w.await("dev", "r1 Failed")
}
