package spec

import (
	"testing"
	"time"
)

func utc(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestClosed(t *testing.T) {
	const berlin = "Europe/Berlin"
	office := Window{Allow: "0 9 * * MON-THU", Duration: 7 * time.Hour, TimeZone: berlin}
	weekend := Window{Deny: "0 16 * * FRI", Duration: 64 * time.Hour}
	holiday := Window{From: "2026-12-23", Until: "2027-01-02"}
	night := Window{Deny: "30 2 * * *", Duration: 20 * time.Minute, TimeZone: berlin}
	evening := Window{Allow: "0 20 * * *", Duration: time.Hour}
	firm := func(w Window) Window { w.Overridable = new(false); return w }
	only := func(w Window, tier string) Window {
		w.ClusterSelector = &Selector{MatchLabels: map[string]string{"tier": tier}}
		return w
	}
	for _, c := range []struct {
		name, now, until string
		override         bool
		levels           [][]Window
	}{
		{"an idle deny window", "2026-06-03 12:00", "open", false, [][]Window{{weekend}}},
		{"starts are inclusive", "2026-06-05 16:00", "2026-06-08 08:00", false, [][]Window{{weekend}}},
		{"ends are exclusive", "2026-06-08 08:00", "open", false, [][]Window{{weekend}}},
		{"inside allow", "2026-06-04 13:59", "open", false, [][]Window{{office}}},
		{"after allow", "2026-06-04 14:00", "2026-06-08 07:00", false, [][]Window{{office}}},
		{"any allow opens its level", "2026-06-04 20:30", "open", false, [][]Window{{office, evening}}},
		{"levels that never agree", "2026-06-04 20:30", "never", false, [][]Window{{office}, {evening}}},
		{"windows chain", "2026-12-24 10:00", "2027-01-04 08:00", false, [][]Window{{weekend}, {holiday, office}}},
		{"periods overlap", "2026-06-06 00:10", "2026-06-08 01:59", false, [][]Window{{{Deny: "* * * * SAT,SUN", Duration: 2 * time.Hour}}}},
		{"always closed", "2026-06-06 00:10", "never", false, [][]Window{{{Deny: "* * * * *", Duration: time.Minute}}}},
		{"closed hour after hour", "2026-06-06 00:10", "never", false, [][]Window{{{Deny: "@hourly", Duration: time.Hour}}}},
		{"skipped hour", "2026-03-29 01:10", "2026-03-29 01:20", false, [][]Window{{night}}},
		{"repeated hour, first", "2026-10-25 00:40", "2026-10-25 00:50", false, [][]Window{{night}}},
		{"repeated hour, second", "2026-10-25 01:40", "2026-10-25 01:50", false, [][]Window{{night}}},
		{"skipped midnight", "2026-09-06 04:00", "2026-09-06 05:00", false, [][]Window{{{Deny: "@daily", Duration: time.Hour, TimeZone: "America/Santiago"}}}},
		{"a date at skipped midnight", "2026-09-06 03:30", "2026-09-06 04:00", false, [][]Window{{{Until: "2026-09-06", TimeZone: "America/Santiago"}}}},
		{"a leap year's last day", "2040-12-31 20:00", "2041-01-01 08:00", false, [][]Window{{office}}},
		{"a date in a zone", "2026-12-22 23:00", "2026-12-24 17:30", false, [][]Window{{{From: "2026-12-23", Until: "2026-12-24 18:30", TimeZone: berlin}}}},
		{"an offset", "2026-12-22 23:00", "2026-12-24 23:00", false, [][]Window{{{Until: "2026-12-24T18:00:00-05:00"}}}},
		{"no end", "2026-12-24 10:00", "never", false, [][]Window{{{From: "2026-12-23"}}}},
		{"nonsense", "2026-12-24 10:00", "never", false, [][]Window{{{Allow: "0 7-24 * * *", Duration: time.Hour}}}},
		{"another cluster's", "2026-12-24 20:00", "open", false, [][]Window{{only(holiday, "dev"), only(office, "dev")}}},
		{"this cluster's", "2026-12-24 20:00", "2027-01-02 00:00", false, [][]Window{{only(holiday, "prod")}}},
		{"override", "2026-12-26 10:00", "open", true, [][]Window{{holiday, office}}},
		{"not overridable", "2026-12-26 10:00", "2026-12-28 08:00", true, [][]Window{{holiday, firm(weekend)}}},
		{"an override closes nothing", "2026-06-04 20:30", "open", true, [][]Window{{firm(office), evening}}},
	} {
		for _, offset := range []int{0, -11, 14} {
			now := utc(t, c.now).In(time.FixedZone("", offset*3600))
			got := "open"
			if closure, closed := Closed(now, map[string]string{"tier": "prod"}, c.override, c.levels...); closed && closure.Until.IsZero() {
				got = "never"
			} else if closed {
				got = closure.Until.Format("2006-01-02 15:04")
			}
			if got != c.until {
				t.Errorf("%s at %v: got %s, want %s", c.name, now, got, c.until)
			}
		}
	}
	closure, _ := Closed(utc(t, "2026-12-24 20:00"), nil, false, []Window{office}, []Window{holiday})
	wantEqual(t, closure.Window, holiday)
}

func TestADailyScheduleMissesNoDayInAnyZone(t *testing.T) {
	for _, name := range []string{"UTC", "America/New_York", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Asia/Kathmandu", "Antarctica/Troll"} {
		for _, expression := range []string{"0 0 * * *", "15 2 * * *", "30 23 * * *"} {
			schedule, err := ParseSchedule("CRON_TZ=" + name + " " + expression)
			if err != nil {
				t.Fatal(err)
			}
			for at := utc(t, "2026-01-01 00:00"); at.Year() < 2027; {
				next := schedule.Next(at)
				if gap := next.Sub(at); gap <= 0 || gap > 26*time.Hour {
					t.Fatalf("%s: %v follows %v", schedule, next, at)
				}
				at = next
			}
		}
	}
}

func TestSchedules(t *testing.T) {
	for text, want := range map[string]string{
		"2d": "2026-06-03 12:00", "@every 90m": "2026-06-01 13:30", "@daily": "2026-06-02 00:00",
		"0 3 * * *": "2026-06-02 03:00", "CRON_TZ=Asia/Tokyo 0 3 * * *": "2026-06-01 18:00", "0 0 29 2 *": "2028-02-29 00:00",
	} {
		schedule, err := ParseSchedule(text)
		if got := schedule.Next(utc(t, "2026-06-01 12:00")); err != nil || !got.Equal(utc(t, want)) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestWindowsInWords(t *testing.T) {
	for want, w := range map[string]Window{
		`open only for 7h from "0 9 * * MON-THU" Europe/Berlin`:  {Allow: "0 9 * * MON-THU", Duration: 7 * time.Hour, TimeZone: "Europe/Berlin"},
		`closed for 1h30m from "0 2 * * *" UTC`:                  {Deny: "0 2 * * *", Duration: 90 * time.Minute},
		"closed from 2026-12-23 until 2027-01-02 UTC (year end)": {From: "2026-12-23", Until: "2027-01-02", Reason: "year\nend"},
	} {
		wantEqual(t, w.String(), want)
	}
}
