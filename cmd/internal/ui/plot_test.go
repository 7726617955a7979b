package ui

import (
	"testing"
	"time"

	"sluice.dev/sluice/gitstate/status"
)

func TestEveryMeasurementLiesInsideItsPlot(t *testing.T) {
	for name, c := range map[string]struct {
		values           []string
		points, segments int
	}{
		"one":         {[]string{"1"}, 1, 0},
		"constant":    {[]string{"[0]", "[0]"}, 2, 1},
		"vectors":     {[]string{"[1,2]", "[3, 4]", "[5]"}, 5, 3},
		"gaps":        {[]string{"1", "[NaN]", "2", "[]", "+Inf"}, 5, 0},
		"no numbers":  {[]string{`{"ok":true}`, ""}, 2, 0},
		"huge, tiny":  {[]string{"-1e300", "1e300", "1e-320", "1.7e308"}, 4, 2},
		"JSON string": {[]string{`"0.5"`, `"0.7"`}, 2, 1},
	} {
		var measurements []status.Measurement
		for i, value := range c.values {
			measurements = append(measurements, status.Measurement{Value: value, Time: time.Unix(int64(i*i%7), 0)})
		}
		p := newPlot(measurements)
		if len(p.Points) != c.points || len(p.Segments) != c.segments {
			t.Errorf("%s: %d points and %d segments", name, len(p.Points), len(p.Segments))
		}
		for _, at := range p.Points {
			if inside := at.X >= 0 && at.X <= 100 && at.Y >= plotTop && at.Y < float64(p.Height); !inside {
				t.Errorf("%s: %+v lies outside", name, at)
			}
		}
	}
}
