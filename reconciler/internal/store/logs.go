package store

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"sluice.dev/sluice/gitstate/status"
)

// unsentLogs bounds what a stage piles up while Git is down.
const unsentLogs = 3

type storedLog struct {
	name string
	log  status.Log
}

func (s *Store) openLog(secret *corev1.Secret) error {
	if log, err := decode[status.Log](secret); err == nil {
		s.logs = append(s.logs, storedLog{name: secret.Name, log: log})
	}
	return nil
}

// PutLog keeps a verification's log until it has been published.
func (s *Store) PutLog(ctx context.Context, log status.Log) error {
	data, err := pack(log)
	if err != nil {
		return err
	}
	key := status.StageKey{Pipeline: log.Pipeline, Stage: log.Stage}
	name := secretName(kindLog, key.Pipeline, key.Stage, strconv.Itoa(log.Run%unsentLogs))
	if err := s.overwrite(ctx, newSecret(kindLog, name, key, data)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs = append(slices.DeleteFunc(s.logs, func(l storedLog) bool { return l.name == name }), storedLog{name: name, log: log})
	return nil
}

// HasLogs says whether any log waits to be published.
func (s *Store) HasLogs() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.logs) > 0
}

// SendLogs hands the waiting logs to send, oldest first, and deletes them if it succeeds.
func (s *Store) SendLogs(ctx context.Context, send func(context.Context, []status.Log) error) error {
	s.mu.Lock()
	waiting := slices.Clone(s.logs)
	s.mu.Unlock()
	if len(waiting) == 0 {
		return nil
	}
	logs := make([]status.Log, len(waiting))
	for i, l := range waiting {
		logs[i] = l.log
	}
	slices.SortStableFunc(logs, func(a, b status.Log) int { return a.Run - b.Run })
	if err := send(ctx, logs); err != nil {
		return err
	}
	for _, sent := range waiting {
		s.mu.Lock()
		before := len(s.logs)
		s.logs = slices.DeleteFunc(s.logs, func(l storedLog) bool { return l.name == sent.name && l.log.Run == sent.log.Run })
		replaced := len(s.logs) == before
		s.mu.Unlock()
		if replaced {
			continue
		}
		if err := s.remove(ctx, sent.name); err != nil {
			return err
		}
	}
	return nil
}
