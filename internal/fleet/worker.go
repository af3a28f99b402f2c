// Package fleet lets any number of workers share the logs in Kafka. Collectors read the logs and send each event to
// the share that holds its subject, shares count and screen, and one judge decides. Kafka carries all that passes
// between them and keeps their state, and one consumer group hands out the work.
package fleet

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/timing"
	"github.com/levee/levee/internal/wake"
)

const (
	// openPatience is how long the start may take, and stopPatience the last checkpoints.
	openPatience, stopPatience = 45 * time.Second, 15 * time.Second
	commitEvery                = time.Second
)

// Options are a worker's surroundings.
type Options struct {
	Settings *config.Config
	// Kafka says how to reach the cluster. Its topic plays no part.
	Kafka   broker.Options
	Sources []Source
	// Since, if set, is where a group that is new to a topic begins. Lines from before its start are only learned from.
	Since time.Time
	Core  pipeline.Options
	// RetiredSecrets are the core's under earlier hash keys. The judge takes over a checkpoint that was made under one.
	RetiredSecrets [][]byte
	Clerk          Clerk
	Log            *slog.Logger
}

// Worker is one member of a fleet.
type Worker struct {
	options  Options
	log      *slog.Logger
	name     string
	openedAt time.Time
	names    names
	topics   topics
	logs     []*logTopic
	shares   int
	// identity digests what all workers must agree on: the hash key, the sites and the number of shares.
	identity string
	framer   framer
	router   *pipeline.Router
	policy   atomic.Pointer[localPolicy]
	version  atomic.Int64
	control  *control
	// collect is nil without that role.
	collect *collect
	// beginning lets one partition at a time find where it starts.
	beginning chan struct{}
	// encoding lets one periodic checkpoint be made at a time. Side by side they would lengthen each other's pause,
	// and so overstate their cost.
	encoding sync.Mutex

	membership
	troubles troubles
	// tooNew gets the error for data that only a later release can go on from.
	tooNew chan error
	// repeats counts the events that shares were sent again, and expired and rejected the internal records that were never used.
	repeats, expired, rejected atomic.Int64
	// unreadable counts the records of any topic whose batch was skipped.
	unreadable atomic.Int64

	parsing, counting, judging, checkpointing timing.Busy
}

// Open checks the log topics and creates the fleet's own. Run releases the worker.
func Open(ctx context.Context, options Options) (*Worker, error) {
	w := newWorker(options)
	ctx, cancel := context.WithTimeout(ctx, openPatience)
	defer cancel()
	shares, err := w.connect(ctx)
	if err != nil {
		w.Close()
		return nil, err
	}
	w.divide(shares)
	return w, nil
}

func newWorker(options Options) *Worker {
	host, _ := os.Hostname() // It only helps people tell workers apart.
	w := &Worker{
		options: options, log: options.Log, names: namesOf(&options.Settings.Fleet), openedAt: time.Now(), beginning: make(chan struct{}, 1),
		name: host + "-" + strings.ToLower(rand.Text()[:4]), tooNew: make(chan error, 1),
		membership: membership{tasks: map[broker.Place]*task{}, admitted: make(chan struct{})},
	}
	w.policy.Store(newLocalPolicy(options.Settings, options.Core.Own, options.Core.Crawlers))
	return w
}

func identityOf(settings *config.Config, secret []byte, shares int) string {
	mac := hmac.New(sha256.New, secret)
	fmt.Fprintf(mac, "fleet identity %q %d", settings.SiteNames(), shares)
	return fmt.Sprintf("levee-%x", mac.Sum(nil)[:8])
}

// divide sets up all that follows from the number of shares.
func (w *Worker) divide(shares int) {
	settings, core := w.options.Settings, w.options.Core
	w.shares, w.identity = shares, identityOf(settings, core.Secret, shares)
	w.framer, w.router, w.control = newFramer(core.Secret, w.identity), pipeline.NewRouter(settings, core, shares), newControl(w)
	if w.has(config.RoleCollector) {
		w.collect = newCollect(w)
	}
}

func (w *Worker) has(role string) bool { return slices.Contains(w.options.Settings.Fleet.Roles, role) }

// Close drops the connections of a worker that is not run.
func (w *Worker) Close() {
	for _, topic := range w.topics.all() {
		if *topic != nil {
			(*topic).Close()
		}
	}
	for _, log := range w.logs {
		log.topic.Close()
	}
}

// SetVersion says which version of the policy this worker's process runs, for the status.
func (w *Worker) SetVersion(version int) { w.version.Store(int64(version)) }

// Configure takes the settings that may change while running. Those of the judge's worker hold for all decisions,
// under the court's version of the policy once it has one.
func (w *Worker) Configure(ctx context.Context, settings *config.Config, ranges *crawlers.Ranges) {
	w.policy.Store(newLocalPolicy(settings, w.options.Core.Own, ranges))
	// The judge tries again by itself. This only puts the change ahead of any order that follows it.
	w.withJudge(ctx, func(j *judge) { _ = j.propose(ctx) })
}

// Run works until the context ends, and then hands its partitions on. It fails only if the fleet will not have this worker,
// or has data that is too new for it.
func (w *Worker) Run(ctx context.Context) error {
	defer w.Close()
	// Tasks outlive the context, for their last checkpoints.
	working, abandon := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer abandon()

	from, err := w.topics.control.OffsetAt(ctx, 0, broker.End)
	if ctx.Err() != nil || err != nil {
		return ignoreEnd(ctx, err)
	}
	group, err := w.join()
	if err != nil {
		return err
	}
	defer group.Close()
	refused := make(chan error, 1)
	background.Go(func() { refused <- w.attend(working, group) })
	background.Go(func() { w.control.listen(working, from) })
	background.Go(func() { w.logTroubles(working) })
	speaking, hush := context.WithCancel(working)
	var speaker, collector sync.WaitGroup
	speaker.Go(func() { w.control.speak(speaking) })
	collecting, stopCollecting := context.WithCancel(working)
	if w.collect != nil {
		collector.Go(func() { w.collect.run(collecting) })
		collector.Go(func() { w.keepCommitting(collecting) })
	}

	select {
	case <-ctx.Done():
	case err = <-refused:
	case err = <-w.tooNew:
	}
	// The worker stays a member meanwhile, or a rebalance would leave it unable to commit.
	defer time.AfterFunc(stopPatience, abandon).Stop()
	stopCollecting()
	collector.Wait()
	if w.collect != nil {
		// What is not committed is sent again, and not counted again.
		_ = w.collect.commit(working)
	}
	w.stopTasks()
	hush()
	speaker.Wait()
	farewell, cancel := context.WithTimeout(working, pulseEvery)
	defer cancel()
	_ = w.control.beat(farewell, true) // Without it the others notice a few seconds later.
	abandon()
	return err
}

func ignoreEnd(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (w *Worker) wakeCollector() {
	if w.collect != nil {
		wake.Nudge(w.collect.wake)
	}
}

// persist repeats work until it succeeds or the context ends. Meanwhile its error is one of the worker's troubles.
func (w *Worker) persist(ctx context.Context, what string, work func() error) {
	for failed := false; ; failed = true {
		err := work()
		if err == nil || ctx.Err() != nil {
			if failed {
				w.troubles.note(what, nil)
			}
			return
		}
		w.troubles.note(what, err)
		if errors.Is(err, broker.ErrNoTopic) {
			_, _ = w.ensureTopics(ctx) // If this fails, so does the next attempt.
		}
		if !wake.After(ctx, time.Second) {
			w.troubles.note(what, nil)
			return
		}
	}
}
