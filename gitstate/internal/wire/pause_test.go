package wire

import (
	"net/http"
	"testing"
	"time"
)

func TestAPauseLastsAsLongAsTheServerAsks(t *testing.T) {
	var p pause
	now := time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
	for i, c := range []struct {
		code             int
		retryAfter, date string
		want             time.Duration
	}{
		{429, "", "", 5 * time.Second},
		{429, "soon", "", 10 * time.Second},
		{429, "-1", "", 20 * time.Second},
		{429, "7", "", 7 * time.Second},
		{200, "7", "", 0},
		{429, "", "", 5 * time.Second},
		{429, "999999999", "", time.Hour},
		{503, "90", "", 90 * time.Second},
		{403, "60", "", time.Minute},
		{503, "Mon, 01 Jan 2001 00:02:00 GMT", "Mon, 01 Jan 2001 00:00:00 GMT", 2 * time.Minute},
		{503, "Mon, 01 Jan 2001 00:02:00 GMT", "", 0},
		{502, "", "", 0},
		{403, "", "", 0},
	} {
		p.note(&http.Response{StatusCode: c.code, Header: http.Header{"Retry-After": {c.retryAfter}, "Date": {c.date}}}, now)
		if c.want > 0 && p.check(now.Add(c.want-time.Millisecond)) == nil || p.check(now.Add(c.want)) != nil {
			t.Fatalf("reply %d (%+v): the pause lasts %s", i, c, p.until.Sub(now))
		}
		now = now.Add(c.want)
	}
}
