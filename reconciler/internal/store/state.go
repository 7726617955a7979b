package store

import (
	"context"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/status"
)

const stateName = "sluice-state"

// State is what a controller remembers besides its stages.
type State struct {
	// Cluster is the name under which the records were made.
	Cluster string `json:"cluster"`
	// Sequence is the highest that this cluster has published.
	Sequence uint64 `json:"sequence,omitempty"`
	// Seen holds the highest sequence numbers read from others, so that an old status put back is noticed.
	Seen gitstate.Sequences `json:"seen,omitempty"`
}

// State reads the controller's state, which is empty at first.
func (s *Store) State(ctx context.Context) (State, error) {
	secret, err := s.read(ctx, stateName)
	if secret == nil {
		return State{}, err
	}
	return decode[State](secret)
}

// SaveState stores the controller's state.
func (s *Store) SaveState(ctx context.Context, state State) error {
	data, err := pack(state)
	if err != nil {
		return err
	}
	return s.overwrite(ctx, newSecret(kindState, stateName, status.StageKey{}, data))
}
