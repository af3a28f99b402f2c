// Package daemon is levee run: it feeds live sources to one core, keeps what comes of it, and answers the API.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/fleet"
	"github.com/levee/levee/internal/notify"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// Options are a daemon's surroundings.
type Options struct {
	Settings config.Config
	// Reload gives the settings anew, with the flags laid over them. Each signal on Hangups calls it.
	Reload  func() (config.Config, error)
	Hangups <-chan os.Signal
	// EnforceIsFlag says that the settings' enforce was given with --enforce.
	EnforceIsFlag bool
	// AdminMayMove lets the admin listener take a free port if its own is busy.
	AdminMayMove bool
	// Stdin, if set, is read as one more source.
	Stdin io.Reader
	// Fleet, if set, makes it a worker that reads Kafka, in place of the other sources.
	Fleet *FleetOptions
	// Edge, if set, makes it only a gate.
	Edge *EdgeOptions
	Log  *slog.Logger
	Now  func() time.Time
	// Own are the host's addresses and gateways.
	Own []netip.Addr
	// Resolver serves crawlers.verify_dns. Nil is the system's.
	Resolver *net.Resolver
	// Started, if set, is called once the state is restored and every listener is open.
	Started func()
}

func (o *Options) tellStarted() {
	if o.Started != nil {
		o.Started()
	}
}

// Daemon is one levee on one data folder.
type Daemon struct {
	options  Options
	log      *slog.Logger
	now      func() time.Time
	started  time.Time
	settings atomic.Pointer[config.Config]

	meters   *meters
	folder   *folder
	listener adminListener
	verifier *crawlers.Verifier

	// These are set before the first snapshot, and do not change afterwards.
	journal  *journal
	intakes  []*intake
	notifier *notify.Notifier
	// worker is nil outside a fleet.
	worker    *fleet.Worker
	enforcers enforcers
	// pauser is there from the opening, so that a pause need not wait for the start.
	pauser   *pauser
	breakers *breakerKeeper
	// gate is one of the enforcers, or nil.
	gate *gate
	// kernel is another, or nil. unattached is why it could not be had.
	kernel     *kernel
	unattached error

	// snapshot is nil while starting.
	snapshot atomic.Pointer[snapshot]
	stopping atomic.Bool
	// pruneProblem is why the latest prune fell short, or nil.
	pruneProblem atomic.Pointer[error]
	reloading    sync.Mutex
	lastReload   atomic.Pointer[admin.Reload]

	deliveries chan delivery
	requests   chan func()
	pruneDue   chan struct{}
	// stopped is closed once the core takes no more requests.
	stopped chan struct{}

	loop       loopState
	operations operationState
	versions   versions
	archiver   archiver
}

// UsageError is what Open gives for options that do not go together.
type UsageError struct{ error }

// Check refuses options that do not go together.
func (o *Options) Check() error {
	if err := o.checkGate(); err != nil {
		return err
	}
	if err := o.Settings.CheckMemory(); err != nil {
		return fmt.Errorf("limits.memory_mib: %w", err)
	}
	return nil
}

// Open takes the data folder and the admin address. Run releases them.
func Open(options Options) (*Daemon, error) {
	d := &Daemon{
		options: options, log: options.Log, now: options.Now, started: options.Now(), meters: newMeters(),
		deliveries: make(chan delivery), requests: make(chan func()), pruneDue: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	d.operations.written = make(chan struct{}, 1)
	settings := options.Settings
	d.settings.Store(&settings)
	d.versions.init(&settings, options.EnforceIsFlag)
	d.lastReload.Store(&admin.Reload{})
	err := options.Check()
	if err != nil {
		return nil, &UsageError{err}
	}
	if d.folder, err = openFolder(&settings, options.Edge != nil, d.log); err != nil {
		return nil, err
	}
	if err := d.openPauser(&settings); err != nil {
		return nil, errors.Join(err, d.folder.close())
	}
	if err = d.openBreakers(&settings); err == nil {
		err = d.openListener(&settings)
	}
	if err != nil {
		d.pauser.close()
		d.breakers.close()
		return nil, errors.Join(err, d.folder.close())
	}
	return d, nil
}

// Run works until the context ends, and then saves its state. It can be called only once.
func (d *Daemon) Run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The listener outlives the core, so that it can tell of starting and stopping.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	var backend admin.Backend = d
	if d.options.Edge != nil {
		backend = edge{d}
	}
	served := make(chan error, 1)
	go func() {
		served <- d.serveAdmin(serving, backend)
		cancel()
	}()
	var keeping sync.WaitGroup
	keeping.Go(func() { d.breakers.run(serving) })
	defer func() {
		stopServing()
		err = errors.Join(err, <-served)
		d.pauser.close()
		d.breakers.close()
		keeping.Wait()
		err = errors.Join(err, d.folder.close())
	}()

	if d.options.Edge != nil {
		return edge{d}.run(ctx, cancel)
	}
	if err := d.start(context.WithoutCancel(ctx)); err != nil {
		d.enforcers.abandon()
		close(d.stopped)
		return err
	}
	d.announce()
	d.options.tellStarted()
	var helpers, writer sync.WaitGroup
	var enforcing error
	helpers.Go(func() { enforcing = d.enforcers.run(ctx, cancel) })
	helpers.Go(func() { d.watchHangups(ctx) })
	helpers.Go(func() { d.prune(ctx) })
	helpers.Go(func() { d.keepCourtTold(ctx) })
	helpers.Go(func() { d.followPolicy(ctx) })
	helpers.Go(func() { d.keepTombstones(ctx) })
	helpers.Go(func() { d.keepArchive(ctx) })
	helpers.Go(func() { d.copyOperations(ctx) })
	if d.verifier != nil {
		helpers.Go(func() { d.verifier.Run(ctx) })
	}
	stopWriter := make(chan struct{})
	writer.Go(func() { d.journal.run(stopWriter) })

	if d.worker != nil {
		err = d.runWorker(ctx)
		cancel()
	} else {
		d.recordPolicy(ctx, "start")
		stopNotifier := d.startNotifier(ctx)
		d.runCore(d.runIntakes(ctx))
		stopNotifier()
	}
	close(d.stopped)
	if helpers.Wait(); d.worker == nil {
		d.keepBook(d.loop.core)
		err = d.lastCheckpoint()
	}
	d.logOmissions(0)
	close(stopWriter)
	writer.Wait()
	if err = errors.Join(err, enforcing); err == nil {
		d.log.Info("stopped")
	}
	return err
}

// start brings back what an earlier run left, and opens the sources where it stopped.
func (d *Daemon) start(ctx context.Context) error {
	settings := d.settings.Load()
	if err := d.folder.openClickHouse(settings, d.log); err != nil {
		return err
	}
	if err := d.openRedis(ctx, settings); err != nil {
		return err
	}
	if err := d.folder.openDatabases(); err != nil {
		return err
	}
	if err := d.openRecords(settings); err != nil {
		return err
	}
	ranges, err := pipeline.CrawlerRanges(settings)
	if err != nil {
		return fmt.Errorf("crawler ranges: %w", err)
	}
	options := pipeline.Options{Secret: d.folder.secret, Own: d.own(), Crawlers: ranges, Rollups: true, Origin: d.folder.origin()}
	options.LoopbackClients, options.Rehearse = settings.Gate.JudgesLoopback(), d.rehearse
	options.Forgotten = d.folder.forgotten.Register
	if settings.Gate.Listen != "" || settings.Redis.URL != "" {
		options.GateSecret, _ = d.gateSecrets()
	}
	if settings.Crawlers.VerifyDNS {
		d.verifier = crawlers.NewVerifier(d.options.Resolver, settings.Crawlers.Domains, d.now)
		options.Verify = d.verifier.Check
	}
	if err := d.openLayers(settings, ranges); err != nil {
		return err
	}
	if err := d.recallVersions(ranges); err != nil {
		return err
	}
	d.journal = newJournal(d.folder, d.log, d.now)
	if err := d.openNotifier(settings); err != nil {
		return err
	}
	if d.loop.init(d.now()); d.options.Fleet != nil {
		return d.openWorker(ctx, options)
	}
	core, head, err := d.resume(func() *pipeline.Core { return pipeline.NewCore(settings, options) })
	if err != nil {
		return err
	}
	// Ended decisions are loaded too: lines read again would otherwise make them anew, each with a further strike.
	state, err := d.folder.store.Load(ctx, time.Time{})
	if err != nil {
		return err
	}
	core.SetWall(d.now())
	d.resumePolicy(core, state)
	if err := d.startLayers(core.Court); err != nil {
		return err
	}
	core.SetPause(*d.pauser.order.Load(), d.now())
	if d.intakes, err = d.openIntakes(head); err != nil {
		return err
	}
	d.loop.resume(core, head, d.intakes)
	d.publish(true)
	return nil
}

func (d *Daemon) announceMemory() {
	if settings := d.settings.Load(); settings.Limits.MemoryMiB > 0 {
		d.log.Info("memory is capped", "memory_mib", settings.Limits.MemoryMiB, "max_subjects", settings.Subjects())
	}
}

func (d *Daemon) announce() {
	d.announceMemory()
	d.announceGate()
	defer d.announceMode()
	if d.worker != nil {
		status := d.worker.Status()
		d.log.Info("started", "data", d.folder.path, "admin", d.AdminURL(), "worker", status.Worker, "group", status.Group, "hash_key_id", d.folder.keys.ID())
		return
	}
	var inForce uint64
	for _, count := range d.snapshot.Load().inForce {
		inForce += count.Count
	}
	d.log.Info("started", "data", d.folder.path, "admin", d.AdminURL(), "sources", len(d.intakes), "decisions_restored", inForce)
}

func hardestCeiling(settings *config.Config) schemas.Action {
	hardest := settings.Ceiling(config.DefaultSite)
	for _, site := range settings.Sites {
		hardest = max(hardest, settings.Ceiling(site.Name))
	}
	return hardest
}

func modeOf(settings *config.Config) string {
	if hardestCeiling(settings) == schemas.Allow {
		return admin.Observing
	}
	return admin.Enforcing
}
