package propose

import (
	"context"
	"slices"
	"sync"
	"time"

	"sluice.dev/sluice/gitstate/forge"
)

// listingAge is how long a listing is used, for each 100 pull requests in it. So
// listing costs at most 720 requests an hour, however many pipelines there are.
const listingAge = 5 * time.Second

// listing is the forge's open promotion pull requests, shared between pipelines.
type listing struct {
	mu         sync.Mutex
	expires    time.Time
	byPipeline map[string][]forge.PullRequest
	err        error
}

func (l *listing) of(ctx context.Context, f forge.Forge, now time.Time, pipeline string) ([]forge.PullRequest, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !now.Before(l.expires) {
		started := time.Now()
		all, err := f.List(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err() // One caller's end is nothing for the others to remember.
		}
		l.expires = now.Add(time.Since(started) + listingAge*time.Duration(1+len(all)/100))
		l.byPipeline, l.err = map[string][]forge.PullRequest{}, err
		for _, pr := range all {
			if s, ok := subjectOf(pr.Branch); ok {
				l.byPipeline[s.key.Pipeline] = append(l.byPipeline[s.key.Pipeline], pr)
			}
		}
	}
	return slices.Clone(l.byPipeline[pipeline]), l.err
}

// update keeps the listing in step with what this process has done or learnt.
func (l *listing) update(pipeline string, pr forge.PullRequest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	list := slices.DeleteFunc(l.byPipeline[pipeline], func(old forge.PullRequest) bool { return old.Number == pr.Number })
	if pr.State == forge.StateOpen {
		list = append(list, pr)
	}
	l.byPipeline[pipeline] = list
}
