package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// firstSnapshotWait is how long enforcers that follow Redis wait for its decisions before they begin without.
const firstSnapshotWait = 2 * time.Second

// layer is an enforcer in this process. A new kind implements it, and joins in [Daemon.openLayers].
type layer interface {
	redisstore.Sink
	// describe names it for people, as in "the reverse proxy on 127.0.0.1:8080".
	describe() string
	// configure takes reloaded settings, or changes nothing.
	configure(settings *config.Config, ranges *crawlers.Ranges) error
	// start is called once it has the decisions in force.
	start() error
	// run works until the context ends, and then releases everything. An error stops levee.
	run(ctx context.Context) error
	// abandon releases a layer that will not be run.
	abandon()
}

// enforcers give every decision to each layer: straight from the core, or else by following Redis.
type enforcers struct {
	layers []layer
	pauser *pauser
	// follower is nil where the core is in this process.
	follower      *redisstore.Follower
	stopFollowing context.CancelFunc
	following     sync.WaitGroup
}

func (e *enforcers) Reset(decisions []*schemas.Decision) {
	for _, l := range e.layers {
		l.Reset(decisions)
	}
}

func (e *enforcers) Put(decision *schemas.Decision) {
	for _, l := range e.layers {
		l.Put(decision)
	}
}

func (e *enforcers) Lift(id string) {
	for _, l := range e.layers {
		l.Lift(id)
	}
}

func (e *enforcers) PutVisitors(page []byte) {
	for _, l := range e.layers {
		if sink, ok := l.(redisstore.VisitorSink); ok {
			sink.PutVisitors(page)
		}
	}
}

// apply waits for neither disk nor network.
func (e *enforcers) apply(change *store.Change) {
	if len(e.layers) == 0 {
		return
	}
	for _, page := range change.Visitors {
		e.PutVisitors(page)
	}
	for _, decision := range change.Put {
		e.Put(&decision)
	}
	for _, id := range change.Lift {
		e.Lift(id)
	}
}

func (e *enforcers) describe() (layers []string) {
	for _, l := range e.layers {
		layers = append(layers, l.describe())
	}
	return layers
}

func (e *enforcers) configure(settings *config.Config, ranges *crawlers.Ranges) error {
	for _, l := range e.layers {
		if err := l.configure(settings, ranges); err != nil {
			return err
		}
	}
	return nil
}

// run ends with the context, or with the first layer that fails, which it tells to failed.
func (e *enforcers) run(ctx context.Context, failed func()) error {
	results := make([]error, len(e.layers))
	var group sync.WaitGroup
	group.Go(func() { e.pauser.run(ctx) })
	for i, l := range e.layers {
		group.Go(func() {
			if results[i] = l.run(ctx); results[i] != nil {
				results[i] = fmt.Errorf("%s: %w", l.describe(), results[i])
				failed()
			}
		})
	}
	group.Wait()
	e.unfollow()
	return errors.Join(results...)
}

func (e *enforcers) abandon() {
	e.unfollow()
	for _, l := range e.layers {
		l.abandon()
	}
}

func (e *enforcers) unfollow() {
	if e.follower != nil {
		e.stopFollowing()
		e.following.Wait()
	}
}

// openLayers makes the enforcers that the settings ask for.
func (d *Daemon) openLayers(settings *config.Config, ranges *crawlers.Ranges) (err error) {
	if settings.Gate.Listen != "" {
		if d.gate, err = d.openGate(settings, ranges); err != nil {
			return err
		}
		d.enforcers.layers = append(d.enforcers.layers, d.gate)
		d.breakers.guard(d.gate.Gate)
	}
	return d.openKernel(settings)
}

// startLayers gives the layers the decisions in force, from the court or without one from Redis, and only then lets them begin.
func (d *Daemon) startLayers(court *pipeline.Court) error {
	e := &d.enforcers
	// A follower brings the order in Redis by itself.
	d.obeyPause(court != nil)
	switch {
	case len(e.layers) == 0:
	case court != nil:
		e.apply(&store.Change{Visitors: court.VisitorPages()})
		e.Reset(inForce(court, d.now(), func(*schemas.Decision) bool { return true }))
	default:
		if err := d.followRedis(); err != nil {
			return err
		}
	}
	for _, l := range e.layers {
		if err := l.start(); err != nil {
			return err
		}
	}
	d.enrol()
	return nil
}

func (d *Daemon) followRedis() error {
	options, err := d.redisOptions(d.settings.Load())
	if err != nil {
		return err
	}
	e := &d.enforcers
	if e.follower, err = redisstore.NewFollower(options, e); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	e.stopFollowing = stop
	e.following.Go(func() { e.follower.Run(ctx) })
	for deadline := time.Now().Add(firstSnapshotWait); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if status := e.follower.Status(); status.Snapshots > 0 || status.Err != nil {
			break
		}
	}
	if d.options.Edge != nil && e.follower.Status().Snapshots > 0 {
		d.fetchPolicy(ctx)
	}
	return nil
}
