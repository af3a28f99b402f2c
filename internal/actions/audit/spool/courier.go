package spool

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/levee/levee/internal/wake"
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
func (q *queue) courier(ctx context.Context) {
	defer close(q.stopped)
	for ctx.Err() == nil {
		backlog, err := q.attempt(ctx)
		switch {
		case err != nil:
			wake.By(ctx, pace, nil)
		case !backlog:
			wake.By(ctx, pace, q.hurry)
			if q.look().Bytes == 0 {
				wake.By(ctx, probeEvery, q.wake)
			}
		}
	}
}

// attempt delivers the oldest segment, or with none an empty batch. It reports whether others were waiting behind it.
func (q *queue) attempt(ctx context.Context) (backlog bool, err error) {
	var oldest *segment
	q.writing.Lock()
	q.update(func(*State) {
		if backlog = len(q.segments) > 1; len(q.segments) > 0 {
			oldest = q.segments[0]
		}
	})
	if oldest == q.active {
		q.seal()
	}
	q.writing.Unlock()

	delivered := 0
	if oldest == nil {
		_, err = q.send(ctx, nil)
	} else {
		delivered, err = q.deliver(ctx, oldest.path)
	}
	q.update(func(state *State) {
		if state.Failure = err; err != nil {
			state.Errors++
		} else if oldest != nil {
			q.segments, q.settled = q.segments[1:], q.settled+1
			state.Rows, state.Bytes, state.Full = state.Rows-oldest.rows, state.Bytes-oldest.bytes, false
			state.Delivered, state.Damaged = state.Delivered+uint64(delivered), state.Damaged+uint64(max(oldest.rows-delivered, 0))
		}
		close(q.changed)
		q.changed = make(chan struct{})
	})
	return backlog, err
}

// deliver sends a segment's sound records, and then deletes it.
func (q *queue) deliver(ctx context.Context, path string) (delivered int, err error) {
	var batch [][]byte
	flush := func() error {
		sound, err := q.send(ctx, batch)
		batch, delivered = nil, delivered+sound
		return err
	}
	_, err = scan(path, func(data []byte) error {
		if batch = append(batch, bytes.Clone(data)); len(batch) == batchRows {
			return flush()
		}
		return nil
	})
	if _, gone := os.Stat(path); errors.Is(gone, fs.ErrNotExist) && delivered+len(batch) == 0 {
		return 0, nil // Someone deleted it, which must not hold up the rest.
	}
	if err == nil && len(batch) > 0 {
		err = flush()
	}
	if err != nil {
		return 0, err
	}
	// An erasure that is under way would bring the file back.
	q.writing.Lock()
	defer q.writing.Unlock()
	return delivered, os.Remove(path)
}

func (q *queue) send(ctx context.Context, lines [][]byte) (sound int, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	q.update(func(*State) { q.sendingSince = time.Now() })
	defer q.update(func(*State) { q.sendingSince = time.Time{} })
	return q.sender(ctx, lines)
}
