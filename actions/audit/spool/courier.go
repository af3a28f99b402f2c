package spool

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/levee/levee/schemas"
)

const (
	// pace lets records gather, because a column store wants few and large inserts. It also spaces the retries.
	pace = time.Second
	// probeEvery is how often an idle spool finds out whether the remote log is still there.
	probeEvery     = 10 * time.Second
	attemptTimeout = 30 * time.Second
	batchRows      = 5000
)

// courier delivers the segments, oldest first, until the context ends.
func (s *Spool) courier(ctx context.Context) {
	defer close(s.stopped)
	for ctx.Err() == nil {
		backlog, err := s.attempt(ctx)
		switch {
		case err != nil:
			wait(ctx, pace, nil)
		case !backlog:
			wait(ctx, pace, s.hurry)
			if s.State().Bytes == 0 {
				wait(ctx, probeEvery, s.wake)
			}
		}
	}
}

func wait(ctx context.Context, longest time.Duration, signal <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-signal:
	case <-time.After(longest):
	}
}

// attempt delivers the oldest segment, or with none an empty batch. It reports whether others were waiting behind it.
func (s *Spool) attempt(ctx context.Context) (backlog bool, err error) {
	var oldest *segment
	s.writing.Lock()
	s.update(func(*State) {
		if backlog = len(s.segments) > 1; len(s.segments) > 0 {
			oldest = s.segments[0]
		}
	})
	if oldest == s.active {
		s.seal()
	}
	s.writing.Unlock()

	delivered := 0
	if oldest == nil {
		err = s.send(ctx, nil)
	} else {
		delivered, err = s.deliver(ctx, oldest.path)
	}
	s.update(func(state *State) {
		if state.Failure = err; err != nil {
			state.Errors++
		} else if oldest != nil {
			s.segments, s.settled = s.segments[1:], s.settled+1
			state.Rows, state.Bytes, state.Full = state.Rows-oldest.rows, state.Bytes-oldest.bytes, false
			state.Delivered, state.Damaged = state.Delivered+uint64(delivered), state.Damaged+uint64(max(oldest.rows-delivered, 0))
		}
		close(s.changed)
		s.changed = make(chan struct{})
	})
	return backlog, err
}

// deliver sends a segment's sound records, and then deletes it.
func (s *Spool) deliver(ctx context.Context, path string) (delivered int, err error) {
	var batch []schemas.AuditRecord
	_, err = scan(path, func(data []byte) (err error) {
		var record schemas.AuditRecord
		if json.Unmarshal(data, &record) == nil {
			batch, delivered = append(batch, record), delivered+1
		}
		if len(batch) == batchRows {
			batch, err = nil, s.send(ctx, batch)
		}
		return err
	})
	if _, gone := os.Stat(path); errors.Is(gone, fs.ErrNotExist) && delivered == 0 {
		return 0, nil // Someone deleted it, which must not hold up the rest.
	}
	if err == nil && len(batch) > 0 {
		err = s.send(ctx, batch)
	}
	if err != nil {
		return 0, err
	}
	return delivered, os.Remove(path)
}

func (s *Spool) send(ctx context.Context, records []schemas.AuditRecord) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	s.update(func(*State) { s.sendingSince = time.Now() })
	defer s.update(func(*State) { s.sendingSince = time.Time{} })
	return s.remote.Append(ctx, records)
}
