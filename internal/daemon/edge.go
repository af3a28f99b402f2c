package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

// EdgeOptions make a daemon a gate that runs no detection. It follows Redis, and needs no server to start or to serve.
type EdgeOptions struct {
	// Kafka, if set, names the log topic that gets its events.
	Kafka *broker.Options
}

// edge is the [admin.Backend] of such a daemon, which has no core, store or audit.
type edge struct{ *Daemon }

var errNoJudge = admin.Errorf(http.StatusConflict, "this levee only enforces, and makes no decisions; ask a worker, or the levee that writes to its Redis")

func (e edge) run(ctx context.Context, cancel func()) error {
	defer close(e.stopped)
	settings := e.settings.Load()
	ranges, err := pipeline.CrawlerRanges(settings)
	if err != nil {
		return fmt.Errorf("crawler ranges: %w", err)
	}
	if err = e.openLayers(settings, ranges); err == nil {
		err = e.recallVersions(ranges)
	}
	if err == nil {
		err = e.startLayers(nil)
	}
	if err != nil {
		e.enforcers.abandon()
		return err
	}
	e.loop.init(e.now())
	e.snapshot.Store(&snapshot{})
	e.announceMemory()
	e.announceGate()
	e.log.Info("started", "data", e.folder.path, "admin", e.AdminURL(), "role", "gate", "hash_key_id", e.folder.keys.ID())
	e.announceMode()
	e.options.tellStarted()
	var helpers sync.WaitGroup
	helpers.Go(func() { e.watchHangups(ctx) })
	helpers.Go(func() { e.logTroubles(ctx) })
	helpers.Go(func() { e.followPolicy(ctx) })
	err = e.enforcers.run(ctx, cancel)
	if helpers.Wait(); err == nil {
		e.log.Info("stopped")
	}
	return err
}

func (e edge) logTroubles(ctx context.Context) {
	for wake.After(ctx, time.Second) {
		e.logWarnings(e.warnings(), e.now())
	}
	e.stopping.Store(true)
}

func (e edge) warnings() (list warningList) {
	e.addAccessWarnings(&list)
	e.addPauseWarnings(&list)
	e.addPolicyWarnings(&list)
	e.addGateWarnings(&list)
	e.addBreakerWarnings(&list)
	e.addKernelWarnings(&list)
	list.addReload(e.lastReload.Load())
	return list
}

// NotReady names no outage, since a load balancer that drops every gate would take the site down with Redis.
func (e edge) NotReady() []string {
	switch {
	case e.snapshot.Load() == nil:
		return []string{"starting"}
	case e.stopping.Load():
		return []string{"stopping"}
	}
	return nil
}

func (e edge) Degraded() (troubles []string) {
	if e.snapshot.Load() == nil {
		return nil
	}
	if troubles = e.pauseTroubles(); !e.followerStatus().InSync {
		troubles = append(troubles, "the decisions may be out of date, because Redis is not being followed")
	}
	if g := e.gateStatus(); g != nil && g.EventsFailure != "" {
		troubles = append(troubles, "events do not reach Kafka")
	}
	return troubles
}

func (e edge) Status(ctx context.Context) admin.Status {
	status := e.bareStatus()
	status.Edge, status.NotReady = true, e.NotReady()
	if status.Ready = len(status.NotReady) == 0; e.snapshot.Load() == nil {
		return status
	}
	for _, warning := range e.warnings() {
		status.Warnings = append(status.Warnings, warning.text)
	}
	e.describeEnforcers(ctx, &status)
	e.describeLayers(&status)
	return status
}

func (edge) Decisions(context.Context) ([]*schemas.Decision, error) { return nil, errNoJudge }

func (edge) Explain(context.Context, admin.Target) (admin.Explanation, error) {
	return admin.Explanation{}, errNoJudge
}

func (edge) Order(context.Context, admin.Verb, admin.CheckedOrder) (admin.Receipt, error) {
	return admin.Receipt{}, errNoJudge
}

// errNoSharedKey is for an edge, whose own key would make passes and references that nobody else can read.
var errNoSharedKey = errors.New("the gate role needs the deployment's hash key; set audit.hash_key, or copy hash.key into the data folder")
