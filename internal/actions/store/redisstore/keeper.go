package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/levee/levee/internal/wake"
)

const (
	checkEvery = 250 * time.Millisecond
	beatEvery  = time.Second
)

var errRestoring = errors.New("decisions are being restored")

// keep watches that Redis still has what this store gave it, and mends it if not.
func (s *Store) keep(ctx context.Context) {
	var beatAt time.Time
	var seen position
	for wake.After(ctx, checkEvery) {
		s.turn <- struct{}{}
		h, troubled := s.check(ctx)
		<-s.turn
		if troubled {
			if err := s.mend(ctx); err != nil {
				s.fail(err, nil)
			}
			continue
		}
		var err error
		if h.open != "" && h.position == seen {
			// The writer of a large change has gone.
			err = s.finish(ctx, h.open)
		}
		if seen = h.position; err == nil && time.Since(beatAt) >= beatEvery {
			beatAt, err = time.Now(), s.beat(ctx)
		}
		if err != nil {
			s.fail(err, nil)
		}
	}
}

// beat also finds out a server that answers but takes no writes.
func (s *Store) beat(ctx context.Context) error {
	return s.client.run(ctx, s.scripts.beat, nil, rand.Text()).Err()
}

// check is called with the turn, so that no write is under way when it reports trouble.
func (s *Store) check(ctx context.Context) (h head, troubled bool) {
	s.mu.Lock()
	troubled = s.trouble != nil
	s.mu.Unlock()
	if troubled {
		return head{}, true
	}
	h, err := s.verify(ctx)
	if errors.Is(err, errGap) {
		err = fmt.Errorf("%w, because %w", errRestoring, err)
	}
	if err != nil {
		s.fail(err, nil)
	}
	return h, err != nil
}

// verify reads the stream to its head. It gives errGap unless every own write is part of that history.
func (s *Store) verify(ctx context.Context) (head, error) {
	changes := reader{client: s.client, at: &s.at, passed: func(at position) { delete(s.awaited, at) }}
	changes.visit = func(key string, v value) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		// Otherwise a restore would bring back what another writer has lifted.
		if s.memory[key] != "" {
			s.memory.add(key, v)
		}
		return nil
	}
	h, err := changes.catchUp(ctx)
	if err == nil && len(s.awaited) > 0 {
		err = errGap
	}
	return h, err
}

// mend sends what Redis lacks, and then lets changes through again.
func (s *Store) mend(ctx context.Context) error {
	_, err := s.verify(ctx)
	if errors.Is(err, errGap) {
		err = s.compare(ctx)
	}
	if err == nil {
		err = s.sendUnsent(ctx)
	}
	if err == nil {
		err = s.beat(ctx)
	}
	if err != nil {
		return err
	}
	// What came in meanwhile is sent with the turn, so that steady changes cannot keep the trouble alive.
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if err := s.sendUnsent(ctx); err != nil {
		return err
	}
	s.fail(nil, nil)
	return nil
}

// compare takes a snapshot, and marks as unsent whatever memory has beyond it.
func (s *Store) compare(ctx context.Context) error {
	stored, h, err := s.client.snapshot(ctx, nil)
	if err != nil {
		return err
	}
	s.at = h.position
	clear(s.awaited)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trouble = errRestoring
	for key, own := range s.memory {
		if s.memory[key] = merge(stored[key], own); s.memory[key] != stored[key] {
			s.unsent[key] = s.memory[key]
		}
	}
	return nil
}

func (s *Store) sendUnsent(ctx context.Context) error {
	s.mu.Lock()
	taken := s.unsent
	s.unsent = entries{}
	for key, v := range taken {
		taken[key] = merge(s.memory[key], v)
	}
	s.mu.Unlock()
	err := s.sendEach(ctx, taken.batches())
	if err != nil {
		s.fail(err, taken)
	}
	return err
}
