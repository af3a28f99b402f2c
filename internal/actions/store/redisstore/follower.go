package redisstore

import (
	"context"
	"errors"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

const (
	forgetEvery = time.Minute
	// staleAfter is how long a follower counts as in sync without word from Redis.
	staleAfter = 2 * time.Second
)

// Sink is an enforcer's memory. It is called from one goroutine, never while that waits for Redis.
// It may keep the decisions but not change them. They include observed ones and allows, and nothing is said when they expire.
type Sink interface {
	// Reset replaces all decisions.
	Reset(decisions []*schemas.Decision)
	// Put adds a decision, or replaces the one with its id.
	Put(decision *schemas.Decision)
	Lift(id string)
}

// FollowerStatus says how far a sink can be trusted.
type FollowerStatus struct {
	// InSync says that the sink has what Redis has, as of the last two seconds.
	InSync bool
	// Stale is the time since the sink was last known to have every change, or since the follower was made.
	Stale time.Duration
	// Carried counts the decisions that Redis has lost and the sink still has.
	Carried int
	// Snapshots counts the times that everything was read.
	Snapshots uint64
	// Err is the latest failure, until Redis is read again.
	Err error
}

// Follower keeps a sink up to date. It writes to Redis only after [Follower.Announce].
type Follower struct {
	client *client
	sink   Sink
	report atomic.Pointer[report]
	// announced is nil for a follower that is not on the roster, and moved says that there is news for that.
	announced atomic.Pointer[announcement]
	moved     chan struct{}
	pause     followedPause
	policy    atomic.Int64

	// The rest belongs to Run.
	latest report
	at     position
	// held is what the sink has, by id.
	held map[string]*schemas.Decision
	// lifted remembers the stamp until which each lift matters, in case Redis forgets it.
	lifted map[string]string
	// carried are held but not in Redis. They go at dropAt, which is set once the writers' beat is no longer lostBeat.
	carried          map[string]bool
	lostBeat         string
	dropAt, forgetAt time.Time
}

type report struct {
	at        position
	currentAt time.Time
	carried   int
	snapshots uint64
	err       error
	// pauseAt is set only for the roster.
	pauseAt time.Time
}

// NewFollower checks the options, and does not connect yet.
func NewFollower(options Options, sink Sink) (*Follower, error) {
	c, err := newClient(options)
	if err != nil {
		return nil, err
	}
	f := &Follower{client: c, sink: sink, moved: make(chan struct{}, 1), lifted: map[string]string{}, latest: report{currentAt: time.Now()}}
	f.pause.order.Store(&control.Pause{})
	f.pause.obeyed.Store(&time.Time{})
	f.publish(nil)
	return f, nil
}

// Status never waits, and is safe to call from any goroutine.
func (f *Follower) Status() FollowerStatus {
	r := f.report.Load()
	stale := time.Since(r.currentAt)
	return FollowerStatus{
		InSync: r.snapshots > 0 && r.err == nil && r.carried == 0 && stale < staleAfter,
		Stale:  stale, Carried: r.carried, Snapshots: r.snapshots, Err: r.err,
	}
}

func (f *Follower) publish(err error) {
	r := f.latest
	r.at, r.carried, r.err = f.at, len(f.carried), f.client.describe(err)
	if before := f.report.Swap(&r); before != nil && (before.at != r.at || before.snapshots != r.snapshots) {
		f.nudge()
	}
}

// Run follows until the context ends, and then closes the connections. Call it once.
// Whatever goes wrong, the sink keeps what it has and Run tries again.
func (f *Follower) Run(ctx context.Context) {
	var helpers sync.WaitGroup
	helpers.Go(func() { f.watchPause(ctx) })
	helpers.Go(func() {
		f.attend(ctx)
		// Only closing the connections ends a blocking read.
		f.client.redis.Close()
	})
	for whole := false; ctx.Err() == nil; {
		var err error
		if f.hush(); whole {
			err = f.follow(ctx)
		} else {
			err = f.resync(ctx)
		}
		gap := errors.Is(err, errGap)
		atOnce := whole && gap
		whole = err == nil || whole && !gap
		if err != nil {
			if f.publish(err); !atOnce {
				wake.After(ctx, checkEvery)
			}
		}
	}
	helpers.Wait()
}

// follow makes sure that it has every change so far, and then waits for the next.
func (f *Follower) follow(ctx context.Context) error {
	changes, asked := reader{client: f.client, at: &f.at, visit: f.take}, time.Now()
	h, err := changes.catchUp(ctx)
	if err != nil {
		return err
	}
	f.latest.currentAt = asked
	f.tidy(h.beat)
	f.publish(nil)
	_, err = changes.read(ctx, blockFor, math.MaxUint64)
	return err
}

func (f *Follower) take(key string, v value) error {
	id := key[1:]
	if v.kind() == kindVisitors {
		f.takePage(v)
	}
	if v.isRanked() || !v.isKnown() {
		return nil
	}
	if f.carried[id] {
		// A writer is still restoring.
		delete(f.carried, id)
		f.dropAt = time.Time{}
	}
	if v.kind() == kindLift {
		if f.noteLift(id, v); f.held[id] != nil {
			delete(f.held, id)
			f.sink.Lift(id)
		}
		return nil
	}
	d, err := f.decode(id, v)
	if d != nil {
		if f.held[id] = d; !f.pause.hushed {
			f.sink.Put(d)
		}
	}
	return err
}

// noteLift also serves for a decision that the sink never had, since a replica that missed the lift still has it.
func (f *Follower) noteLift(id string, lift value) {
	f.lifted[id] = max(f.lifted[id], lift.until())
	if d := f.held[id]; d != nil {
		f.lifted[id] = max(f.lifted[id], stamp(d.Expires))
	}
}

// decode gives nil for a decision that has ended or was lifted.
func (f *Follower) decode(id string, v value) (*schemas.Decision, error) {
	if _, lifted := f.lifted[id]; lifted {
		return nil, nil
	}
	d := new(schemas.Decision)
	if err := v.decode(f.client.codec, d); err != nil || !d.Expires.After(f.client.options.Now()) {
		return nil, err
	}
	return d, nil
}

// resync resets the sink from a snapshot. A lift stays in Redis for as long as its decision would have
// lasted, so a decision that is simply absent was lost, and is carried until a writer restores it.
func (f *Follower) resync(ctx context.Context) error {
	all, h, err := f.client.snapshot(ctx, nil)
	if err == nil {
		// An enforcer that starts during a pause must stop nobody even for a moment.
		err = f.readPause(ctx)
	}
	if err != nil {
		return err
	}
	f.hush()
	held, carried, now := map[string]*schemas.Decision{}, map[string]bool{}, f.client.options.Now()
	for key, v := range all {
		if v.kind() == kindLift {
			f.noteLift(key[1:], v)
		}
		if v.kind() == kindVisitors {
			f.takePage(v)
		}
		if v.kind() != kindDecision {
			continue
		}
		d, err := f.decode(key[1:], v)
		if err != nil {
			return err
		}
		if d != nil {
			held[d.ID] = d
		}
	}
	for id, d := range f.held {
		if all[kindDecision+id] == "" && d.Expires.After(now) {
			held[id], carried[id] = d, true
		}
	}
	f.at, f.held, f.carried, f.lostBeat, f.dropAt = h.position, held, carried, h.beat, time.Time{}
	f.resetSink()
	f.latest.snapshots++
	return nil
}

// tidy forgets what has ended, and drops the carried decisions that no writer has claimed. Nobody could lift those.
func (f *Follower) tidy(beat string) {
	now := f.client.options.Now()
	if !now.Before(f.forgetAt) {
		f.forgetAt = now.Add(forgetEvery)
		maps.DeleteFunc(f.held, func(_ string, d *schemas.Decision) bool { return !d.Expires.After(now) })
		present := stamp(now)
		maps.DeleteFunc(f.lifted, func(_, until string) bool { return until <= present })
		maps.DeleteFunc(f.carried, func(id string, _ bool) bool { return f.held[id] == nil })
	}
	switch {
	case len(f.carried) == 0 || beat == f.lostBeat:
	case f.dropAt.IsZero():
		f.dropAt = now.Add(f.client.options.Grace)
	case !now.Before(f.dropAt):
		for id := range f.carried {
			delete(f.held, id)
			f.sink.Lift(id)
		}
		clear(f.carried)
	}
}
