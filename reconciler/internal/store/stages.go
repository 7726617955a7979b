package store

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"sluice.dev/sluice/gitstate/status"
)

type stageEntry struct {
	// record and facts are as last stored. They are replaced, never changed.
	record *Record
	facts  *status.Stage
	// version is the Secret's, and empty while there is no Secret.
	version string
	// stale says that the Secret may differ from record.
	stale bool
	// damaged says that the Secret could not be read at the start, nor since.
	damaged bool
	// chunks names the stage's render Secrets that may exist.
	chunks map[string]bool
}

func stageName(key status.StageKey) string { return secretName(kindStage, key.Pipeline, key.Stage) }

// entry must be called with the lock held.
func (s *Store) entry(key status.StageKey) *stageEntry {
	if s.stages[key.Pipeline] == nil {
		s.stages[key.Pipeline] = map[string]*stageEntry{}
	}
	if s.stages[key.Pipeline][key.Stage] == nil {
		s.stages[key.Pipeline][key.Stage] = &stageEntry{chunks: map[string]bool{}}
	}
	return s.stages[key.Pipeline][key.Stage]
}

// set keeps the facts' pointer while they are equal, which lets the publisher skip them.
func (e *stageEntry) set(record *Record, version string) {
	e.record, e.version, e.damaged = record, version, false
	switch facts := &record.Facts; {
	case record.Left || reflect.ValueOf(*facts).IsZero():
		e.facts = nil
	case !reflect.DeepEqual(e.facts, facts):
		e.facts = facts
	}
}

func decodeStage(secret *corev1.Secret) (*Record, error) {
	record, err := decode[Record](secret)
	record.Facts.Hold = holdOf(secret)
	return &record, err
}

// openStage leaves a damaged record to Load, so that it stops only its own stage.
func (s *Store) openStage(secret *corev1.Secret) error {
	e := s.entry(keyOf(secret))
	record, err := decodeStage(secret)
	if e.stale, e.damaged = err != nil, err != nil; err == nil {
		e.set(record, secret.ResourceVersion)
	}
	return nil
}

// Load gives a copy of a stage's record, which is empty if the stage has none.
func (s *Store) Load(ctx context.Context, key status.StageKey) (*Record, error) {
	s.mu.Lock()
	e := s.entry(key)
	stale := e.stale
	e.stale = false
	s.mu.Unlock()

	var secret *corev1.Secret
	var fresh *Record
	var err error
	if stale {
		if secret, err = s.read(ctx, stageName(key)); secret != nil {
			fresh, err = decodeStage(secret)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil:
		e.stale = true
		return nil, err
	case fresh != nil:
		e.set(fresh, secret.ResourceVersion)
	case e.damaged:
		// Starting from nothing would forget the stage's failures, and erase them from the status branch.
		e.stale = true
		return nil, fmt.Errorf("the damaged record %s is gone; restart the controller to resume from the status branch", stageName(key))
	case stale:
		e.version = "" // Someone deleted the Secret: the next Save puts it back.
	}
	if e.record == nil {
		return &Record{Key: key}, nil
	}
	return e.record.clone(), nil
}

// Peek gives a stage's record as last stored, or nil. It must not be changed.
func (s *Store) Peek(key status.StageKey) *Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.stages[key.Pipeline][key.Stage]; e != nil {
		return e.record
	}
	return nil
}

// Save stores a record if it has changed, then deletes the renders that it no longer names.
func (s *Store) Save(ctx context.Context, record *Record) error {
	s.mu.Lock()
	e := s.entry(record.Key)
	old, version := e.record, e.version
	s.mu.Unlock()

	if version == "" || !reflect.DeepEqual(old, record) {
		data, err := pack(record)
		if err != nil {
			return err
		}
		secret := newSecret(kindStage, stageName(record.Key), record.Key, data)
		setHold(secret, record.Facts.Hold)
		version, err = s.write(ctx, secret, version)

		s.mu.Lock()
		if err == nil {
			e.set(record.clone(), version)
		} else {
			e.stale = true // The write may have lost a race, or landed without an answer.
		}
		s.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return s.dropChunks(ctx, e, record)
}

// Keys lists the stages that have a record, even a damaged one.
func (s *Store) Keys() []status.StageKey {
	s.mu.Lock()
	defer s.mu.Unlock()
	var keys []status.StageKey
	for pipeline, stages := range s.stages {
		for stage, e := range stages {
			if e.record != nil || e.stale {
				keys = append(keys, status.StageKey{Pipeline: pipeline, Stage: stage})
			}
		}
	}
	return keys
}

// Damaged says whether a stage has a record that could not be read.
func (s *Store) Damaged(key status.StageKey) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.stages[key.Pipeline][key.Stage]
	return e != nil && e.damaged
}

// Facts gathers what the cluster has to say of the given pipelines or, given none, of all.
func (s *Store) Facts(pipelines ...string) *status.Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(pipelines) == 0 {
		pipelines = slices.AppendSeq(make([]string, 0, len(s.stages)), maps.Keys(s.stages))
		for pipeline := range s.watches {
			if s.stages[pipeline] == nil {
				pipelines = append(pipelines, pipeline)
			}
		}
	}
	facts := &status.Cluster{Stages: make(map[status.StageKey]*status.Stage, len(pipelines)), Watches: map[string]*status.Watch{}}
	for _, pipeline := range pipelines {
		for stage, e := range s.stages[pipeline] {
			if e.facts != nil {
				facts.Stages[status.StageKey{Pipeline: pipeline, Stage: stage}] = e.facts
			}
		}
		if e := s.watches[pipeline]; e != nil && e.watch != nil {
			facts.Watches[pipeline] = e.watch
		}
	}
	return facts
}
