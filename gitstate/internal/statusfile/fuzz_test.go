package statusfile

import (
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"sluice.dev/sluice/gitstate/status"
)

// FuzzStage checks that what is read can be written again, as a rebuilt cluster does.
func FuzzStage(f *testing.F) {
	var full status.Stage
	fill(reflect.ValueOf(&full).Elem())
	data, _ := Marshal(full)
	f.Add(data)
	f.Add([]byte("deployments: [&a {message: \"\\ta\\nb\", release: {artifacts: {'1.0': {}}}}, *a, {<<: *a}, ~]"))
	f.Add([]byte("version: 1.5\nhold: {since: 2026-01-02T03:04:05+02:00}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = ParseHeader(data)
		var first, second status.Stage
		if _, err := Weigh("first", data, &first); err != nil {
			return
		}
		written, err := Marshal(first)
		if err == nil {
			err = Unmarshal("second", written, &second)
		}
		if diff := cmp.Diff(first, second, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Errorf("%v\n%s\n%s", err, diff, written)
		}
	})
}

// FuzzOutput checks that whatever a Job prints is read back as it was.
func FuzzOutput(f *testing.F) {
	for _, seed := range []string{"one\n  two\n", "\ta\n", "\n\na", "1.20", "a: |\n", "\xff\u2028"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want := status.MetricLog{Metric: status.Metric{Value: text}, Measurements: []status.Measurement{{Output: text}}}
		var got status.MetricLog
		written, err := Marshal(want)
		if err == nil {
			err = Unmarshal("log", written, &got)
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%v\n%s\n%s", err, diff, written)
		}
	})
}
