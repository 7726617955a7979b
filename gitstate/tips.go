package gitstate

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"sluice.dev/sluice/gitstate/internal/objects"
	"sluice.dev/sluice/gitstate/internal/wire"
)

// memoryLimits bound a branch that is read into memory, and so another cluster's status.
var memoryLimits = objects.Limits{Objects: 50_000, Each: 8 << 20, Total: 256 << 20}

// tipsAFetch is how many status branches share one request.
const tipsAFetch = 100

// fetchTips brings r.tips to the listed commits of the wanted clusters.
func (r *Repository) fetchTips(ctx context.Context, place *wire.Remote, wanted []string, listed map[string]objects.Hash) error {
	r.mu.Lock()
	published := maps.Clone(r.published)
	r.mu.Unlock()
	tips := r.tips
	var stale []string
	for _, cluster := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
		hash, old, own := listed[cluster], r.tips[cluster], published[cluster]
		switch {
		case hash.IsZero():
			delete(tips, cluster)
		case old != nil && old.hash == hash:
		case own.tip != nil && own.tip.Hash == hash:
			tips[cluster] = newStatusTip(cluster, hash, fetched{tip: own.tip}, old)
			tips[cluster].written = own.facts
		default:
			stale = append(stale, cluster)
		}
	}
	for batch := range slices.Chunk(stale, tipsAFetch) {
		hashes, have := make([]objects.Hash, len(batch)), make([]*objects.Tip, len(batch))
		for i, cluster := range batch {
			if hashes[i] = listed[cluster]; tips[cluster] != nil {
				have[i] = tips[cluster].tip
			}
		}
		results, err := fetchEach(ctx, place, hashes, have)
		if err != nil {
			return err
		}
		for i, cluster := range batch {
			tips[cluster] = newStatusTip(cluster, hashes[i], results[i], tips[cluster])
		}
	}
	return nil
}

// fetched is a tip, or what is wrong with its content.
type fetched struct {
	tip   *objects.Tip
	fault error
}

func isFault(err error) bool {
	return errors.Is(err, objects.ErrTooLarge) || errors.Is(err, objects.ErrMalformed)
}

// fetchEach fetches commits without their history, in one request unless one of them spoils it.
// have holds an earlier tip or nil for each, whose content the server leaves out.
// An error is the transport's, and says nothing about the commits.
func fetchEach(ctx context.Context, remote *wire.Remote, hashes []objects.Hash, have []*objects.Tip) ([]fetched, error) {
	request := wire.Request{Wants: hashes, Depth: 1}
	var base objects.Layers
	for _, tip := range have {
		if tip != nil {
			request.Haves, base = append(request.Haves, tip.Hash), append(base, tip.Objects)
		}
	}
	all, err := fetchObjects(ctx, remote, request, base)
	results := make([]fetched, len(hashes))
	for i := 0; err == nil && i < len(hashes); i++ {
		if results[i].tip, err = objects.NextTip(have[i], all, hashes[i], memoryLimits); isFault(err) {
			results[i].fault, err = err, nil
		}
	}
	switch {
	case isFault(err) && len(hashes) == 1:
		return []fetched{{fault: err}}, nil
	case isFault(err):
		half := len(hashes) / 2
		first, err := fetchEach(ctx, remote, hashes[:half], have[:half])
		if err != nil {
			return nil, err
		}
		second, err := fetchEach(ctx, remote, hashes[half:], have[half:])
		return append(first, second...), err
	case errors.Is(err, objects.ErrMissing) && len(base) > 0:
		// The server took more for granted than the tips themselves.
		return fetchEach(ctx, remote, hashes, make([]*objects.Tip, len(hashes)))
	}
	return results, err
}

// fetchOne is fetchEach for one commit. have may be nil.
func fetchOne(ctx context.Context, remote *wire.Remote, hash objects.Hash, have *objects.Tip) (fetched, error) {
	results, err := fetchEach(ctx, remote, []objects.Hash{hash}, []*objects.Tip{have})
	if err != nil {
		return fetched{}, err
	}
	return results[0], nil
}

// fetchObjects reads a pack into memory, on top of base, which holds the request's Haves.
func fetchObjects(ctx context.Context, remote *wire.Remote, request wire.Request, base objects.Layers) (objects.Reader, error) {
	var set objects.Set
	request.Thin = true
	err := remote.Fetch(ctx, request, func(pack io.Reader) (err error) {
		set, err = objects.Unpack(pack, base, memoryLimits)
		return err
	})
	return append(objects.Layers{set}, base...), err
}
