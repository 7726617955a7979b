package cli

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

// quickWork is not worth a line: it would only flicker.
const quickWork = time.Second

// activity is the line on which a terminal shows long work. It leaves nothing behind.
// Its methods do nothing on nil, which is what a pipe or a file gets.
type activity struct {
	w     io.Writer
	width func() int

	mu sync.Mutex
	// tasks are under way, the innermost last.
	tasks []*task
	drawn bool
}

// task is one piece of work. Its total is zero where its steps cannot be counted.
type task struct {
	activity    *activity
	what        string
	done, total int
	began       time.Time
	timer       *time.Timer
}

// begin shows what is being done until the task ends.
func (a *activity) begin(what string, total int) *task {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	t := &task{activity: a, what: what, total: total, began: time.Now()}
	a.tasks, t.timer = append(a.tasks, t), time.AfterFunc(quickWork, t.draw)
	return t
}

func (t *task) draw() {
	a := t.activity
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.tasks, t) {
		return
	}
	t.timer.Reset(quickWork / 4)
	if t != a.tasks[len(a.tasks)-1] {
		return
	}
	figures := fmt.Sprintf(" (%s)", time.Since(t.began).Truncate(time.Second))
	if t.total > 0 {
		figures = fmt.Sprintf(": %d of %d%s", t.done, t.total, figures)
	}
	// A line that wraps cannot be erased.
	_, _ = fmt.Fprintf(a.w, "\r%.*s%s\x1b[K", max(0, a.width()-1-len(figures)), oneLine(t.what), figures)
	a.drawn = true
}

func (t *task) step() {
	if t != nil {
		t.activity.mu.Lock()
		defer t.activity.mu.Unlock()
		t.done++
	}
}

func (t *task) end() {
	if t != nil {
		t.activity.aside(func() {
			t.timer.Stop()
			t.activity.tasks = slices.DeleteFunc(t.activity.tasks, func(other *task) bool { return other == t })
		})
	}
}

// aside erases the line, and keeps it away while do runs.
func (a *activity) aside(do func()) {
	if a != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.drawn {
			_, _ = io.WriteString(a.w, "\r\x1b[K")
			a.drawn = false
		}
	}
	do()
}
