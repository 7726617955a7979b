package spec

import (
	"fmt"
	"time"

	"github.com/robfig/cron/v3"
)

// Schedule is a fixed interval, such as "2m", or a cron expression. The zero value never fires.
type Schedule struct {
	text  string
	every time.Duration
	cron  cron.Schedule
}

// ParseSchedule reads a duration or a five-field cron expression, which is in UTC unless it starts with CRON_TZ=.
func ParseSchedule(text string) (Schedule, error) {
	if every, err := time.ParseDuration(text); err == nil && every > 0 {
		return Schedule{text: text, every: every}, nil
	}
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return Schedule{}, fmt.Errorf("%q is neither a duration nor a cron schedule: %w", text, err)
	}
	return Schedule{text: text, cron: parsed}, nil
}

// IsZero says whether the schedule never fires.
func (s Schedule) IsZero() bool { return s.text == "" }

// String gives text that ParseSchedule reads back.
func (s Schedule) String() string { return s.text }

// Next gives the first firing after t, or the zero time if there is none.
func (s Schedule) Next(t time.Time) time.Time {
	switch {
	case s.cron != nil:
		return s.cron.Next(t.UTC())
	case s.every > 0:
		return t.Add(s.every)
	}
	return time.Time{}
}
