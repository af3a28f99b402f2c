package redisstore

import (
	"context"
	"fmt"
	"time"

	"github.com/levee/levee/internal/actions/store"
)

// Erase first replaces the subject's standings with empty ones that have ended. Other writers learn of those
// through the stream, and so cannot restore the old ones. The stream keeps all it had until it is pruned.
// It goes by what this store remembers. After [ErrDeferred], the next prune deletes the empty standings.
func (s *Store) Erase(ctx context.Context, erasure store.Erasure) error {
	state, err := s.Remembered(time.Time{})
	if err != nil {
		return err
	}
	var change store.Change
	for i := range state.Decisions {
		if erasure.Covers(&state.Decisions[i]) {
			change.Lift = append(change.Lift, state.Decisions[i].ID)
		}
	}
	// This outranks a standing of the very same time.
	at, keys := erasure.At.Add(time.Nanosecond), []any{}
	for i := range state.Standings {
		if held := &state.Standings[i]; held.Subject == erasure.Subject {
			change.Standings = append(change.Standings, store.Standing{Site: held.Site, Subject: held.Subject, AmendedAt: at})
			keys = append(keys, standingKey(held))
		}
	}
	if err := s.Apply(ctx, change); err != nil || len(keys) == 0 {
		return err
	}
	ended := stamp(time.Time{})
	if err := s.client.run(ctx, s.scripts.erase, nil, append([]any{ended}, keys...)...).Err(); err != nil {
		return fmt.Errorf("erase strikes: %w", s.client.describe(err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range change.Standings {
		if key := standingKey(&change.Standings[i]); s.memory[key] != "" && s.memory[key].until() <= ended {
			delete(s.memory, key)
		}
	}
	return nil
}
