// Package redisstore keeps decisions and standings in Redis: one server, Sentinel or Cluster.
// A [Store] writes them, and a [Follower] keeps an enforcer's memory up to date.
//
// Changes may arrive twice and in any order, from any number of writers, so the store is stricter than [store.Change] asks:
// a lifted id stays lifted, a decision is not replaced by one that expires sooner, nor a standing by an earlier one.
package redisstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/actions/store"
)

// ErrDeferred is wrapped by the error for a change that Redis has not confirmed. The store keeps
// it in memory, and sends it as soon as it can. [Store.Health] is nil once it has.
var ErrDeferred = errors.New("the change waits in memory")

// Store is a [store.Store] that remembers what it has written, and what Redis held when it was
// opened. It writes that again whenever Redis has lost it.
type Store struct {
	client  *client
	scripts scripts
	stop    context.CancelFunc
	keeper  sync.WaitGroup

	// turn is held while writing or reading the stream. It guards at and awaited, which are the keeper's alone during trouble.
	turn chan struct{}
	// at is the point up to which the history is known to be whole, and awaited are own writes beyond it.
	at      position
	awaited map[position]bool

	mu sync.Mutex
	// memory is what Redis should hold, and unsent the part of it that Redis may lack.
	memory, unsent entries
	// trouble is why changes are deferred, and keysTrouble why suspect keys may be out of date.
	trouble, keysTrouble error
}

var _ store.Store = (*Store)(nil)

// newStore does not connect yet.
func newStore(options Options) (*Store, error) {
	loaded, err := loadScripts()
	if err != nil {
		return nil, err
	}
	c, err := newClient(options)
	if err != nil {
		return nil, err
	}
	return &Store{client: c, scripts: loaded, turn: make(chan struct{}, 1), awaited: map[position]bool{}, unsent: entries{}}, nil
}

// Open connects, and reads all that Redis holds.
func Open(ctx context.Context, options Options) (*Store, error) {
	s, err := newStore(options)
	if err != nil {
		return nil, err
	}
	if err := s.adopt(ctx); err != nil {
		return nil, errors.Join(s.client.describe(err), s.client.redis.Close())
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.keeper.Go(func() { s.keep(ctx) })
	s.keeper.Go(func() { s.keepSuspects(ctx) })
	return s, nil
}

func (s *Store) adopt(ctx context.Context) error {
	if err := s.client.redis.Ping(ctx).Err(); err != nil {
		return err
	}
	// A user who may not ask gets the server's own, less helpful error later.
	if !s.client.target.Cluster && strings.Contains(s.client.redis.Info(ctx, "cluster").Val(), "cluster_enabled:1") {
		return errors.New("it is a node of a cluster; add ?cluster=true to the URL")
	}
	all, h, err := s.client.snapshot(ctx, s.finish)
	s.memory, s.at = all, h.position
	return err
}

// Adopt remembers all that Redis holds now, for a writer that takes over another's work.
func (s *Store) Adopt(ctx context.Context) error {
	// Without the turn, the keeper could pass a lift of an entry that is not in memory yet.
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if err := s.Health(); err != nil {
		return err
	}
	all, _, err := s.client.snapshot(ctx, nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, v := range all {
		s.memory.add(key, v)
	}
	return s.client.describe(err)
}

// Apply returns once Redis has the change, and has its suspect keys unless [Store.Health] says otherwise.
// While Redis is known to be away it gives [ErrDeferred] at once.
func (s *Store) Apply(ctx context.Context, change store.Change) error {
	encoded, err := encode(s.client.codec, &change)
	if err == nil {
		err = s.addPages(encoded, change.Visitors)
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return fmt.Errorf("save decisions: %w", err)
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("save decisions: %w", ctx.Err())
	}
	if err = s.remember(encoded, change.Lift); err == nil {
		if err = s.send(ctx, encoded.batches()); err != nil {
			s.fail(err, encoded)
		}
	}
	<-s.turn
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDeferred, s.client.describe(err))
	}
	if len(encoded) > 0 && s.Health() == nil {
		if err := s.settleDue(ctx, 1+len(encoded)/pageSize); err != nil {
			s.setKeysTrouble(err)
		}
	}
	return nil
}

// remember adds the lifts to a change, and merges it with memory both ways. It gives the trouble that defers it, if any.
func (s *Store) remember(change entries, lifts []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range lifts {
		key, until := kindDecision+id, stamp(time.Time{})
		if change[key] == "" && s.memory[key] == "" {
			until = stamp(s.client.options.Now().Add(unknownLiftMemory))
		}
		change.add(key, liftUntil(until))
	}
	for key, v := range change {
		s.memory.add(key, v)
		change[key] = s.memory[key]
	}
	if s.trouble != nil {
		maps.Copy(s.unsent, change)
	}
	return s.trouble
}

// fail defers changes from now on, beginning with the given one.
func (s *Store) fail(err error, unconfirmed entries) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trouble = err
	for key, v := range unconfirmed {
		s.unsent.add(key, v)
	}
}

// note takes in a write's receipt. A write that does not follow on from the known history has to be found in the stream.
func (s *Store) note(written receipt) {
	if written.markBefore == s.at.mark {
		s.at = written.after
	} else {
		s.awaited[written.after] = true
	}
}

// Load reads from Redis, and so includes the work of other writers. It never sees part of a change.
func (s *Store) Load(ctx context.Context, now time.Time) (state store.State, err error) {
	all, _, err := s.client.snapshot(ctx, s.finish)
	if err == nil {
		state, err = all.state(s.client.codec, now)
	}
	if err != nil {
		return store.State{}, fmt.Errorf("load decisions: %w", s.client.describe(err))
	}
	return state, nil
}

// Remembered is like Load, but answers from memory: what Redis held at Open and what this store has
// been given since, with the lifts and replacements that other writers have made of those.
func (s *Store) Remembered(now time.Time) (store.State, error) {
	s.mu.Lock()
	all := maps.Clone(s.memory)
	s.mu.Unlock()
	state, err := all.state(s.client.codec, now)
	return state, s.client.describe(err)
}

// Prune erases what has ended, from memory even if Redis is away. Until then Load can still give it.
func (s *Store) Prune(ctx context.Context, now time.Time) error {
	present := stamp(now)
	ended := func(_ string, v value) bool { return v.until() <= present }
	s.mu.Lock()
	maps.DeleteFunc(s.memory, ended)
	maps.DeleteFunc(s.unsent, ended)
	s.mu.Unlock()
	for cursor := "0"; ; {
		var err error
		if cursor, err = s.client.run(ctx, s.scripts.prune, nil, cursor, pageSize, present).Text(); err != nil {
			return fmt.Errorf("prune decisions: %w", s.client.describe(err))
		}
		if cursor == "0" {
			return nil
		}
	}
}

// Health is nil while Redis answers and has all that it should. It never waits for Redis.
func (s *Store) Health() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.trouble == nil && s.keysTrouble != nil {
		return s.client.describe(fmt.Errorf("suspect keys are out of date: %w", s.keysTrouble))
	}
	return s.client.describe(s.trouble)
}

// Close gives an error if deferred changes are lost with it.
func (s *Store) Close() error {
	s.stop()
	// Only closing the connections ends a read from a server that hangs.
	err := s.client.redis.Close()
	s.keeper.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unsent) > 0 {
		err = errors.Join(err, fmt.Errorf("decisions, lifts and standings (%d) may never have reached it", len(s.unsent)))
	}
	return s.client.describe(err)
}
