package redisstore

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/wake"
)

// storedPause is the JSON of the latest order to pause or to resume. Its key is apart from the stream, so that
// an enforcer may be allowed to write it, and so that it overtakes any backlog.
type storedPause struct {
	Version int `json:"version"`
	control.Pause
}

// decodePause takes what levee did not write for no order, which the next holder of one replaces.
func decodePause(cmd *redis.StringCmd) (control.Pause, error) {
	if err := cmd.Err(); err != nil && !errors.Is(err, redis.Nil) {
		return control.Pause{}, err
	}
	if err := compat.Pause.CheckJSON([]byte(cmd.Val())); err != nil {
		return control.Pause{}, err
	}
	var stored storedPause
	if readable := json.Unmarshal([]byte(cmd.Val()), &stored) == nil; !readable {
		return control.Pause{}, nil
	}
	return stored.Pause, nil
}

// Switch shares the latest order to pause or to resume through Redis. It is safe for concurrent use.
type Switch struct {
	// keys has no memory and no keeper. It only writes suspect keys.
	keys *Store
}

// NewSwitch checks the options, and does not connect yet.
func NewSwitch(options Options) (*Switch, error) {
	keys, err := newStore(options)
	if err != nil {
		return nil, err
	}
	return &Switch{keys}, nil
}

// Exchange gives the later of an order and the one in Redis, and leaves that one there.
func (s *Switch) Exchange(ctx context.Context, own control.Pause) (control.Pause, error) {
	c := s.keys.client
	key := c.key("pause")
	latest, err := decodePause(c.redis.Get(ctx, key))
	if err != nil || !own.Supersedes(&latest) {
		return latest, c.describe(err)
	}
	text, err := json.Marshal(storedPause{compat.Pause.Version(), own})
	for again := err == nil; again; again = errors.Is(err, redis.TxFailedErr) {
		err = c.redis.Watch(ctx, func(tx *redis.Tx) (err error) {
			if latest, err = decodePause(tx.Get(ctx, key)); err != nil || !own.Supersedes(&latest) {
				return err
			}
			latest = own
			_, err = tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Set(ctx, key, text, 0).Err() })
			return err
		}, key)
	}
	return latest, c.describe(err)
}

// SettleSuspects removes or restores all suspect keys now, by the order in Redis. Any running [Store] does so too, a little later.
func (s *Switch) SettleSuspects(ctx context.Context) error {
	c := s.keys.client
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		pairs, next, err := c.redis.HScan(ctx, c.key("addresses"), cursor, "", pageSize).Result()
		var addresses []string
		for i := 0; i < len(pairs); i += 2 {
			addresses = append(addresses, pairs[i])
		}
		if cursor = next; len(addresses) > 0 {
			var plans []suspect
			if plans, err = s.keys.planSuspects(ctx, addresses); err == nil {
				err = s.keys.settle(ctx, plans)
			}
		}
		if err != nil {
			return c.describe(err)
		}
	}
	return nil
}

// Enforcers lists them by name, and waits for none.
func (s *Switch) Enforcers(ctx context.Context) ([]Enforcer, error) {
	return s.keys.client.enforcers(ctx, 0)
}

// Close ends the connections.
func (s *Switch) Close() error { return s.keys.client.redis.Close() }

// PauseSink is a [Sink] that keeps its decisions during a pause, and stops enforcing by itself. Any other sink is reset
// to no decisions for as long as a pause lasts.
type PauseSink interface {
	Sink
	// SetPause is given each later order, and may be called while another of the sink's methods runs.
	SetPause(order control.Pause)
}

// followedPause is a follower's latest order.
type followedPause struct {
	// reading keeps the orders in their sequence.
	reading sync.Mutex
	order   atomic.Pointer[control.Pause]
	// obeyed is the time of the latest order that the sink has had.
	obeyed atomic.Pointer[time.Time]
	// hushed belongs to Run, and says that the sink has been emptied.
	hushed bool
}

// watchPause runs beside the stream's reader, which a large snapshot can keep busy for seconds.
func (f *Follower) watchPause(ctx context.Context) {
	for wake.After(ctx, checkEvery) {
		_ = f.readPause(ctx) // The stream's reader reports a Redis that is away.
	}
}

func (f *Follower) readPause(ctx context.Context) error {
	order, err := decodePause(f.client.redis.Get(ctx, f.client.key("pause")))
	f.pause.reading.Lock()
	defer f.pause.reading.Unlock()
	if err != nil || !order.Supersedes(f.pause.order.Load()) {
		return err
	}
	f.pause.order.Store(&order)
	if sink, ok := f.sink.(PauseSink); ok {
		sink.SetPause(order)
		f.pause.obeyed.Store(&order.At)
		f.nudge()
	}
	return nil
}

// hush empties or refills a sink that knows of no pauses.
func (f *Follower) hush() {
	if _, ok := f.sink.(PauseSink); ok {
		return
	}
	order := f.pause.order.Load()
	if paused := order.InForce(f.client.options.Now()); paused != f.pause.hushed {
		f.pause.hushed = paused
		f.resetSink()
	}
	if f.pause.obeyed.Swap(&order.At) != &order.At && !order.At.IsZero() {
		f.nudge()
	}
}

func (f *Follower) resetSink() {
	if f.pause.hushed {
		f.sink.Reset(nil)
	} else {
		f.sink.Reset(slices.Collect(maps.Values(f.held)))
	}
}
