package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/fleet"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

const (
	// judgeWait is how long an operator waits for the judge.
	judgeWait = 8 * time.Second
	// maxUnsafe is how long the judge's checkpoints wait for Redis and ClickHouse. Until one is taken, any worker can
	// make the lost rows again. But the findings that this takes do not stay in Kafka for ever.
	maxUnsafe = 10 * time.Minute
)

// FleetOptions make a daemon one of a fleet's workers.
type FleetOptions struct {
	Kafka broker.Options
	// Topics hold the logs.
	Topics []config.KafkaSource
	// Since, if set, is where a new group begins to learn.
	Since time.Time
}

func (d *Daemon) openWorker(ctx context.Context, core pipeline.Options) (err error) {
	settings, given := d.versions.file.Load(), d.options.Fleet
	core.Origin = "group " + settings.Fleet.Group
	options := fleet.Options{Settings: settings, Kafka: given.Kafka, Since: given.Since, Core: core, Clerk: &clerk{d: d}, Log: d.log}
	for _, key := range d.folder.hashKeys[1:] {
		options.RetiredSecrets = append(options.RetiredSecrets, coreSecret(key))
	}
	for _, topic := range given.Topics {
		input := &settings.Input
		if topic.Input != nil {
			input = topic.Input
		}
		options.Sources = append(options.Sources, fleet.Source{Topic: topic.Topic, Input: pipeline.CollectorOptions(*input, settings.TrustedProxies)})
	}
	if err := d.startLayers(nil); err != nil {
		return err
	}
	if d.worker, err = fleet.Open(ctx, options); err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	d.folder.shared = true
	d.worker.SetVersion(d.policyVersion())
	d.publishWorker()
	return nil
}

// runWorker keeps house until the worker has stopped.
func (d *Daemon) runWorker(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { d.stopping.Store(true) })()
	// The notifier stops first, since it leaves its state in Kafka.
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWorking()
	stopNotifier := d.startNotifier(ctx)
	defer stopNotifier()
	defer context.AfterFunc(ctx, func() { stopNotifier(); stopWorking() })()
	stopped := make(chan error, 1)
	go func() { stopped <- d.worker.Run(working) }()
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for joined := false; ; {
		select {
		case <-ticker.C:
			d.watchRedis()
			latest := d.publishWorker()
			d.keepHouse(latest, describeTopics(latest.fleet), d.now())
			if !joined && !latest.fleet.Starting {
				// A worker that the fleet refuses leaves nothing in its audit.
				joined = true
				d.reloading.Lock()
				d.recordPolicy(ctx, "start")
				d.reloading.Unlock()
			}
		case err := <-stopped:
			if errors.Is(err, fleet.ErrMismatch) && d.settings.Load().Audit.HashKey.Reveal() == "" {
				err = fmt.Errorf("%w. This one has no audit.hash_key, and so uses the key in %s", err, d.folder.file(hashKeyFile))
			}
			return err
		}
	}
}

func (d *Daemon) askFleet(ctx context.Context, q *question) (answer reply, err error) {
	if d.snapshot.Load() == nil {
		return reply{}, errStarting
	}
	ctx, cancel := context.WithTimeout(ctx, judgeWait)
	defer cancel()
	body, err := json.Marshal(q)
	if err == nil {
		body, err = d.worker.Ask(ctx, body, q.changes())
	}
	switch {
	case errors.Is(err, fleet.ErrUnanswered) && q.changes():
		verb := admin.Verb("order")
		if q.Order != nil {
			verb = q.Order.Verb
		}
		return reply{}, admin.Errorf(http.StatusServiceUnavailable,
			"the fleet's judge has not answered; the %s is in Kafka, and takes effect as soon as a judge reads it", verb)
	case errors.Is(err, fleet.ErrUnanswered):
		return reply{}, admin.Errorf(http.StatusServiceUnavailable, "the fleet's judge has not answered; see levee status")
	case err != nil:
		return reply{}, admin.Errorf(http.StatusServiceUnavailable, "the fleet's judge cannot be reached through Kafka: %v", err)
	case len(body) == 0:
		return reply{}, admin.Errorf(http.StatusServiceUnavailable,
			"the answer is over %d MiB; ask the worker that is the judge, which levee status names", fleet.MaxAnswerBytes>>20)
	}
	if err = json.Unmarshal(body, &answer); answer.Unknown != "" {
		return reply{}, admin.Errorf(http.StatusServiceUnavailable,
			"the fleet's judge runs an earlier release, which cannot do this (%s); nothing has changed, so ask again once all workers are upgraded", answer.Unknown)
	}
	return answer, err
}

// clerk implements [fleet.Clerk].
type clerk struct {
	d *Daemon
	// unsafeSince is when a checkpoint first had to be put off, and belongs to the one that is being taken.
	unsafeSince time.Time
}

func (c *clerk) Recall(ctx context.Context) (store.State, error) { return c.d.folder.everything(ctx) }

// Resume writes only what Redis lacks, since each entry that is written goes to every enforcer.
func (c *clerk) Resume(ctx context.Context, state store.State) {
	var change store.Change
	if redis := c.d.folder.redis; redis != nil && redis.Adopt(ctx) == nil {
		stored, _ := redis.Remembered(time.Time{}) // What cannot be read is written again.
		held := map[string]bool{}
		for i := range state.Decisions {
			held[state.Decisions[i].ID] = true
		}
		change.Lift = slices.DeleteFunc(pardonedSince(stored.Decisions, state.Standings), func(id string) bool { return held[id] })
		decisions, standings := map[string]bool{}, map[store.Standing]bool{}
		for i := range stored.Decisions {
			decisions[stored.Decisions[i].ID] = true
		}
		for _, standing := range stored.Standings {
			standings[standing] = true
		}
		state.Decisions = slices.DeleteFunc(state.Decisions, func(d schemas.Decision) bool { return decisions[d.ID] })
		state.Standings = slices.DeleteFunc(state.Standings, func(s store.Standing) bool { return standings[s] })
	}
	change.Put, change.Standings, change.Visitors = state.Decisions, state.Standings, state.Visitors
	c.Record(ctx, actions.Outcome{Change: change})
}

// pardonedSince finds the decisions whose pardon or undo never reached Redis, as when the last judge had none.
func pardonedSince(decisions []schemas.Decision, standings []store.Standing) (ids []string) {
	pardons := map[schemas.Subject][]store.Standing{}
	for _, standing := range standings {
		if standing.AmendedAt.After(standing.PardonedAt) {
			standing.PardonedAt = standing.AmendedAt
		}
		if !standing.PardonedAt.IsZero() {
			pardons[standing.Subject] = append(pardons[standing.Subject], standing)
		}
	}
	for i := range decisions {
		d := &decisions[i]
		if d.Action != schemas.Allow && slices.ContainsFunc(pardons[d.Subject], func(pardon store.Standing) bool {
			return (pardon.Site == d.Site || pardon.Site == schemas.AllSites) && pardon.PardonedAt.After(d.Start)
		}) {
			ids = append(ids, d.ID)
		}
	}
	return ids
}

func (c *clerk) Record(ctx context.Context, outcome actions.Outcome) {
	journal := c.d.journal
	for state := journal.look(); state.rows >= slowRows && state.failure == nil && ctx.Err() == nil; state = journal.look() {
		select {
		case <-journal.room:
		case <-time.After(tickEvery):
		}
	}
	c.d.enter(&outcome)
	journal.add(job{Outcome: outcome})
}

func (c *clerk) Mend(court *pipeline.Court) { c.d.mendStore(court) }

func (c *clerk) Barrier() func(context.Context) error {
	journal := c.d.journal
	before, durable := journal.look(), journal.commit(actions.Outcome{})
	return func(ctx context.Context) error {
		err := await(ctx, durable)
		if before.behind || journal.look().gaps != before.gaps || err != nil && !deferred(err) {
			return errors.Join(errOutcomesLost, err)
		}
		if err == nil && c.d.folder.spool != nil {
			// A look-up of this kind waits until the spool is delivered, roll-ups and all.
			_, err = c.d.queryAudit(ctx, audit.Query{ID: "0000000000000000", Kind: schemas.AuditEnforcement, Limit: 1})
		}
		switch now := c.d.now(); {
		case err == nil:
			c.unsafeSince = time.Time{}
		case c.unsafeSince.IsZero():
			c.unsafeSince = now
		case now.Sub(c.unsafeSince) >= maxUnsafe:
			return nil
		}
		return err
	}
}

func (c *clerk) Answer(_ context.Context, court *pipeline.FleetCourt, body []byte, at time.Time) func(context.Context) []byte {
	q, err := readQuestion(body)
	if err != nil {
		refusal, _ := json.Marshal(reply{Unknown: err.Error()}) // A text cannot fail.
		return func(context.Context) []byte { return refusal }
	}
	finish := c.d.answer(court.Court, func() actions.Outcome {
		outcome := court.Take()
		c.d.enter(&outcome)
		return outcome
	}, &q, at)
	return func(ctx context.Context) []byte {
		ctx, cancel := context.WithTimeout(ctx, flushWait)
		defer cancel()
		body, err := json.Marshal(finish(ctx))
		if err != nil {
			c.d.log.Error("an answer cannot be encoded", "error", err)
		}
		return body
	}
}
