// Package spool puts a bounded queue on disk before an [audit.Log] that can be down or slow.
package spool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/levee/levee/actions/audit"
	"github.com/levee/levee/schemas"
)

const (
	// stallTime is how long a delivery may take before the remote log counts as failing.
	stallTime = 5 * time.Second
	// closeWait is how long Close waits for the last delivery. What is left goes out after the next Open.
	closeWait = 3 * time.Second
)

var errStalled = errors.New("no answer")

// State describes a spool. Its totals run from [Open].
type State struct {
	// Rows and Bytes are what waits on disk.
	Rows  int
	Bytes int64
	// Full says that the latest append overflowed, and no room has been made since.
	Full bool
	// Failure is why records are not being delivered, or nil.
	Failure error
	// Delivered counts records, and Errors the attempts that failed.
	Delivered, Errors uint64
	// Overflowed counts the records that found no room, and Damaged the lines that were torn or spoiled on disk.
	Overflowed, Damaged uint64
}

// Spool is an [audit.Log] whose appends wait only for the local disk. A record may be sent more than
// once, and the remote log's contract makes that harmless.
type Spool struct {
	dir      string
	maxBytes int64
	remote   audit.Log

	// wake tells the courier of new records, and hurry that someone waits for them.
	wake, hurry chan struct{}
	stop        context.CancelFunc
	stopped     chan struct{}

	// writing is held over writes to the disk, and is taken before mu.
	writing    sync.Mutex
	file       *os.File
	active     *segment
	lastNumber uint64

	mu           sync.Mutex
	segments     []*segment
	state        State
	sendingSince time.Time
	// settled counts the segments that are done with, and changed is closed after each attempt.
	settled int
	changed chan struct{}
}

// Open starts to deliver what the folder holds, without waiting for the remote log. Only one spool
// may use a folder at a time. Closing the spool closes the remote log.
func Open(dir string, maxBytes int64, remote audit.Log) (*Spool, error) {
	s := &Spool{
		dir: dir, maxBytes: maxBytes, remote: remote,
		wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1), stopped: make(chan struct{}), changed: make(chan struct{}),
	}
	if err := s.recover(); err != nil {
		return nil, fmt.Errorf("open the audit's spool: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.stop = cancel
	go s.courier(ctx)
	return s, nil
}

// Append returns once the records are on disk. Those that find no room are counted and dropped without
// an error, since trying again would only hold up the caller's other work.
func (s *Spool) Append(_ context.Context, records []schemas.AuditRecord) error {
	lines, err := encode(records)
	if err != nil {
		return fmt.Errorf("append to the audit's spool: %w", err)
	}
	if len(lines) == 0 {
		return nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	room, fitting := s.maxBytes-s.State().Bytes, 0
	for ; fitting < len(lines) && int64(len(lines[fitting])) <= room; fitting++ {
		room -= int64(len(lines[fitting]))
	}
	data := bytes.Join(lines[:fitting], nil)
	if fitting > 0 {
		if err := s.write(data); err != nil {
			return fmt.Errorf("append to the audit's spool: %w", err)
		}
		s.active.rows, s.active.bytes = s.active.rows+fitting, s.active.bytes+int64(len(data))
	}
	s.update(func(state *State) {
		state.Rows, state.Bytes = state.Rows+fitting, state.Bytes+int64(len(data))
		state.Full, state.Overflowed = fitting < len(lines), state.Overflowed+uint64(len(lines)-fitting)
	})
	nudge(s.wake)
	return nil
}

// Query first waits until the records so far are delivered. It fails at once while deliveries fail.
func (s *Spool) Query(ctx context.Context, query audit.Query) ([]schemas.AuditRecord, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	if err := s.drain(ctx); err != nil {
		return nil, err
	}
	return s.remote.Query(ctx, query)
}

// Prune is the remote log's, once the records so far are delivered.
func (s *Spool) Prune(ctx context.Context, before time.Time) error {
	if err := s.drain(ctx); err != nil {
		return err
	}
	return s.remote.Prune(ctx, before)
}

// Close gives the waiting records a short while to be delivered.
func (s *Spool) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	_ = s.drain(ctx) // What is not delivered stays on disk.
	s.stop()
	<-s.stopped
	s.writing.Lock()
	defer s.writing.Unlock()
	s.seal()
	return s.remote.Close()
}

// State never waits for the disk or the remote log.
func (s *Spool) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.state
	if taken := time.Since(s.sendingSince); state.Failure == nil && !s.sendingSince.IsZero() && taken > stallTime {
		state.Failure = fmt.Errorf("%w for %s", errStalled, taken.Round(time.Second))
	}
	return state
}

func (s *Spool) update(change func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}

func (s *Spool) drain(ctx context.Context) error {
	var goal, settled int
	var changed chan struct{}
	s.update(func(*State) { goal = s.settled + len(s.segments) })
	for {
		s.update(func(*State) { settled, changed = s.settled, s.changed })
		state := s.State()
		if state.Failure != nil || settled >= goal {
			return state.Failure
		}
		nudge(s.hurry)
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("%d records still wait in the spool: %w", state.Rows, ctx.Err())
		}
	}
}

func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
