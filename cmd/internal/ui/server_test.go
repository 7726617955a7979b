package ui

import (
	"testing"
	"time"
)

func TestAReadThatHangsCountsAsAnOutage(t *testing.T) {
	read := time.Now()
	last := state{fleet: new(fleet), read: read}
	if err := last.outage(read.Add(time.Hour+time.Second), time.Hour); err != nil {
		t.Errorf("a read that has just begun: %v", err)
	}
	if last.outage(read.Add(time.Hour+time.Minute), time.Hour) == nil {
		t.Error("a read that has lasted a minute is passed over")
	}
}
