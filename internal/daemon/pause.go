package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/internal/xdp"
)

const (
	// pauseWait is how long an order to pause waits for each of Redis, the disk and the court.
	pauseWait = time.Second
	// During a pause the kernel's switch is set again every reassertEvery, in case someone has worked it by hand.
	reassertEvery = 2 * time.Second
	// rosterEvery is how often the list of enforcers is read, so that they can be named once Redis is away.
	rosterEvery = 3 * time.Second
)

// pauser keeps the latest order to pause or to resume in step between the gate, the kernel, the data folder and Redis.
// Each has its own lock, so that none waits for another, and none for the core.
type pauser struct {
	folder *folder
	log    *slog.Logger
	now    func() time.Time
	// redis is nil without one.
	redis *redisstore.Switch
	// filters, sharesRedis and redisPrefix are as in the [pauseRecord], and do not change.
	filters     []filterPlace
	sharesRedis bool
	redisPrefix string

	adopting sync.Mutex
	order    atomic.Pointer[control.Pause]
	gate     *enforcer.Gate

	switching sync.Mutex
	// switched is the order that the kernel last had, at switchedAt.
	switched   *control.Pause
	switchedAt time.Time
	// kernelOwed says that the kernel's switch may be on for an order of levee's.
	kernelOwed atomic.Bool

	saving sync.Mutex

	kernelErr, fileErr, redisErr atomic.Pointer[error]
	known                        atomic.Pointer[[]redisstore.Enforcer]
}

// newPauser reads the data folder's order, and acts on nothing yet.
func newPauser(f *folder, settings *config.Config, log *slog.Logger, now func() time.Time) (*pauser, error) {
	record, err := f.readPause()
	if err != nil {
		return nil, err
	}
	p := &pauser{folder: f, log: log, now: now, filters: record.Filters, sharesRedis: record.SharesRedis, redisPrefix: record.RedisPrefix, switched: &record.Order}
	p.order.Store(&record.Order)
	p.kernelOwed.Store(record.KernelOwed)
	p.known.Store(new([]redisstore.Enforcer))
	if own := (filterPlace{settings.XDP.Interface, settings.XDP.PinDir}); own.Interface != "" && !slices.Contains(p.filters, own) {
		p.filters = append(p.filters, own)
	}
	return p, nil
}

// useRedis does nothing without a URL, and does not connect yet.
func (p *pauser) useRedis(settings *config.Config) error {
	if settings.Redis.URL == "" {
		return nil
	}
	options, err := quietRedisOptions(settings, p.now)
	if options.Prefix = cmp.Or(options.Prefix, p.redisPrefix); err == nil {
		p.redis, err = redisstore.NewSwitch(options)
	}
	return err
}

func (p *pauser) close() {
	if p.redis != nil {
		p.redis.Close()
	}
}

// inForce gives the pause that stops enforcement now, or nil.
func (p *pauser) inForce() *control.Pause {
	if order := p.order.Load(); order.InForce(p.now()) {
		return order
	}
	return nil
}

// adopt takes an order unless it has a later one. The gate obeys before it returns.
func (p *pauser) adopt(order control.Pause) {
	p.adopting.Lock()
	defer p.adopting.Unlock()
	if !order.Supersedes(p.order.Load()) {
		return
	}
	if p.gate != nil {
		backstage.Of(p.gate).SetPause(order)
	}
	p.order.Store(&order)
	p.kernelOwed.Store(len(p.filters) > 0)
	p.log.Warn(admin.DescribePause(&order), "at", order.At.Format(time.RFC3339))
}

// guard has a gate obey this and every later order.
func (p *pauser) guard(gate *enforcer.Gate) {
	p.adopting.Lock()
	defer p.adopting.Unlock()
	p.gate = gate
	backstage.Of(gate).SetPause(*p.order.Load())
}

// switchKernel works the switch of each packet filter. It leaves alone one that only levee xdp pause has turned on.
func (p *pauser) switchKernel(force bool) error {
	p.switching.Lock()
	defer p.switching.Unlock()
	order := p.order.Load()
	paused := order.InForce(p.now())
	fresh := order == p.switched && problemOf(&p.kernelErr) == nil && time.Since(p.switchedAt) < reassertEvery
	if paused && fresh && !force || !paused && order == p.switched && !p.kernelOwed.Load() {
		return nil
	}
	var err error
	for _, filter := range p.filters {
		if failure := xdp.Pause(filter.settings(), paused); !errors.Is(failure, xdp.ErrNotAttached) && !errors.Is(failure, errors.ErrUnsupported) {
			err = errors.Join(err, failure)
		}
	}
	p.switched, p.switchedAt = order, time.Now()
	p.kernelOwed.Store(len(p.filters) > 0 && (paused || err != nil))
	p.kernelErr.Store(&err)
	return err
}

// save takes a later order from the file, as levee pause leaves there when it gets no answer, or else writes its own.
func (p *pauser) save() error {
	p.saving.Lock()
	defer p.saving.Unlock()
	stored, err := p.folder.readPause()
	p.adopt(stored.Order)
	own := pauseRecord{compat.Pause.Version(), *p.order.Load(), p.filters, p.kernelOwed.Load(), p.sharesRedis, p.redisPrefix}
	if (err == nil || errors.Is(err, fs.ErrPermission)) && !own.equals(&stored) {
		err = p.folder.writePause(&own)
	}
	p.fileErr.Store(&err)
	return err
}

// share takes a later order from Redis, or else leaves its own there.
func (p *pauser) share(ctx context.Context) error {
	if p.redis == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pauseWait)
	defer cancel()
	latest, err := p.redis.Exchange(ctx, *p.order.Load())
	if p.redisErr.Store(&err); err == nil {
		p.adopt(latest)
	}
	return err
}

func (p *pauser) readRoster(ctx context.Context) []redisstore.Enforcer {
	ctx, cancel := context.WithTimeout(ctx, rosterTimeout)
	defer cancel()
	if list, err := p.redis.Enforcers(ctx); err == nil {
		p.known.Store(&list)
	}
	return *p.known.Load()
}

// run works until the context ends. The status shows what fails.
func (p *pauser) run(ctx context.Context) {
	var loops sync.WaitGroup
	every := func(period time.Duration, work func()) {
		loops.Go(func() {
			for work(); wake.After(ctx, period); {
				work()
			}
		})
	}
	every(tickEvery, func() { _ = p.switchKernel(false) })
	every(tickEvery, func() { _ = p.save() })
	if p.redis != nil {
		every(tickEvery, func() { _ = p.share(ctx) })
		every(rosterEvery, func() { p.readRoster(ctx) })
	}
	loops.Wait()
}

// openPauser is for a levee that runs, which knows better than the file what it has.
func (d *Daemon) openPauser(settings *config.Config) (err error) {
	if d.pauser, err = newPauser(d.folder, settings, d.log, d.now); err != nil {
		return err
	}
	d.enforcers.pauser, d.pauser.sharesRedis, d.pauser.redisPrefix = d.pauser, settings.Redis.URL != "", settings.Redis.Prefix
	// A filter that an earlier run left stays on the list for as long as it is there.
	d.pauser.filters = slices.DeleteFunc(d.pauser.filters, func(filter filterPlace) bool {
		if filter == (filterPlace{settings.XDP.Interface, settings.XDP.PinDir}) {
			return false
		}
		_, err := xdp.Inspect(filter.settings())
		return err != nil
	})
	return d.pauser.useRedis(settings)
}

// obeyPause comes before any enforcer begins.
func (d *Daemon) obeyPause(asksRedis bool) {
	if asksRedis {
		_ = d.pauser.share(context.Background()) // It is tried again four times a second.
	}
	if d.gate != nil {
		d.pauser.guard(d.gate.Gate)
	}
	_ = d.pauser.switchKernel(true) // The status shows a failure.
	_ = d.pauser.save()
}

// SetPause implements [redisstore.PauseSink].
func (e *enforcers) SetPause(order control.Pause) {
	e.pauser.adopt(order)
	_ = e.pauser.switchKernel(false) // Sync reports it.
}

// keepCourtTold tells the court of each order, and of a pause's end, until that has worked. A lasting pause is told
// again now and then, since a fleet's judge may have begun anew.
func (d *Daemon) keepCourtTold(ctx context.Context) {
	var told *control.Pause
	var toldPaused bool
	var toldAt time.Time
	for wait := tickEvery; wake.After(ctx, wait); {
		order := d.pauser.order.Load()
		paused := order.InForce(d.now())
		if wait = tickEvery; order.At.IsZero() || order == told && paused == toldPaused && (!paused || time.Since(toldAt) < time.Minute) {
			continue
		}
		if _, err := d.ask(ctx, &question{Lever: &lever{Pause: order}}); err != nil {
			wait = pauseWait
			continue
		}
		told, toldPaused, toldAt = order, paused, time.Now()
	}
}

func (d *Daemon) addPauseWarnings(l *warningList) {
	p := d.pauser
	order := p.inForce()
	if order != nil {
		end := "levee resume"
		if !order.Until.IsZero() {
			end = fmt.Sprintf("%s or levee resume", order.Until.Format(time.RFC3339))
		}
		l.add("paused "+order.At.String(), "%s since %s, so nothing is stopped until %s", admin.PausedWarning, order.At.Format(time.RFC3339), end)
	}
	if err := problemOf(&p.kernelErr); err != nil {
		l.add("pause kernel", "the kernel's packet filter has not taken the latest pause or resume: %s", oneLine(err))
	}
	if err := problemOf(&p.fileErr); err != nil && !p.order.Load().At.IsZero() {
		l.add("pause file", "the latest pause or resume is not on disk, so a restart may undo it: %v", err)
	}
	if err := problemOf(&p.redisErr); err != nil && order != nil {
		l.add("pause redis", "the pause may not have reached other hosts, and a resume would not come from there: %v", err)
	}
}

// pauseTroubles are for /readyz, which asks for no token.
func (d *Daemon) pauseTroubles() []string {
	if d.pauser.inForce() == nil {
		return nil
	}
	return []string{admin.PausedWarning}
}
