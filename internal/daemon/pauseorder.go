package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/oplog"
	"github.com/levee/levee/internal/wake"
)

// Pause implements [admin.Levers].
func (d *Daemon) Pause(ctx context.Context, given admin.CheckedPause) (admin.PauseReceipt, error) {
	ctx = context.WithoutCancel(ctx)
	order := d.pauser.issue(given)
	var telling sync.WaitGroup
	if d.options.Edge == nil && d.snapshot.Load() != nil {
		telling.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, pauseWait)
			defer cancel()
			_, _ = d.ask(ctx, &question{Lever: &lever{Pause: &order}}) // keepCourtTold tries until it works.
		})
	}
	receipt := d.pauser.spread(ctx, order, d.folder.origin(), orderPatience)
	telling.Wait()
	if d.snapshot.Load() != nil && len(d.enforcers.layers) > 0 {
		self := d.self()
		if self.About = layersOnly(self.About); problemOf(&d.pauser.kernelErr) == nil {
			receipt.Applied = slices.Insert(receipt.Applied, 0, self)
		} else {
			self.State = admin.Behind
			receipt.Unreached = slices.Insert(receipt.Unreached, 0, self)
		}
	}
	return receipt, nil
}

// PauseDirectly carries out an order without the help of a running levee: in the kernel, in Redis, and in the data
// folder, where a levee finds it at its start or as soon as it runs again.
func PauseDirectly(ctx context.Context, settings *config.Config, given admin.CheckedPause) (admin.PauseReceipt, error) {
	f := &folder{path: settings.DataDir}
	if _, err := os.Stat(f.file(admin.LockFile)); errors.Is(err, os.ErrNotExist) {
		return admin.PauseReceipt{}, fmt.Errorf("%w on %s, and none ever has, so nothing was changed", admin.ErrNotRunning, f.path)
	}
	p, err := newPauser(f, settings, slog.New(slog.DiscardHandler), time.Now)
	if err != nil {
		return admin.PauseReceipt{}, err
	}
	defer p.close()
	// A certificate that cannot be read must not keep the order from the kernel and the disk.
	unusable := p.useRedis(settings)
	// No levee may be left to finish the suspect keys, so they get all the time that they need.
	receipt := p.spread(ctx, p.issue(given), f.origin(), time.Hour)
	receipt.Notes = append(receipt.Notes, fmt.Sprintf("No levee answered, so the order is in %s, and holds when levee runs.", f.file(pauseFile)))
	if problemOf(&p.kernelErr) == nil && len(p.filters) > 0 {
		for _, filter := range p.filters {
			receipt.Applied = slices.Insert(receipt.Applied, 0, admin.Enforcer{Name: "this host", About: "any packet filter on " + filter.Interface, State: admin.Current})
		}
		if given.For > 0 {
			receipt.Notes = append(receipt.Notes, "The kernel's switch has no timer: it stays on beyond the pause's end until levee runs, or levee resume.")
		}
	}
	verb, by := verbOf(given.Paused), access.Operator{Name: given.Author, By: access.Files}
	ctx, cancel := context.WithTimeout(ctx, flushWait)
	defer cancel()
	if _, err := oplog.Append(ctx, f.path, oplog.New(time.Now(), by, verb, admin.DescribePause(&receipt.Pause))); err != nil {
		receipt.Notes = append(receipt.Notes, fmt.Sprintf("The operators' log lacks this order: %v.", err))
	}
	if unusable != nil {
		receipt.Problems = append(receipt.Problems, fmt.Sprintf("Other hosts' enforcers have not been told, since Redis cannot be used: %v.", unusable))
	} else if p.sharesRedis && p.redis == nil {
		receipt.Problems = append(receipt.Problems, "This levee uses Redis, and other hosts' enforcers have not been told. "+
			"Repeat this with --redis URL or --config FILE, or on a host where levee runs.")
	}
	return receipt, nil
}

func verbOf(paused bool) string {
	if paused {
		return "pause"
	}
	return "resume"
}

// issue dates an order after every one that this host knows of, whatever the clocks say, and adopts it.
func (p *pauser) issue(given admin.CheckedPause) control.Pause {
	now := p.now().UTC()
	order := control.Pause{Paused: given.Paused, At: now, Author: given.Author, Reason: given.Reason}
	if last := p.order.Load(); !now.After(last.At) {
		order.At = last.At.Add(time.Microsecond)
	}
	if given.For > 0 {
		order.Until = now.Add(given.For)
	}
	p.adopt(order)
	return order
}

// spread takes an order to the kernel, the disk and Redis, and says how far it got. The enforcer named self is not asked.
func (p *pauser) spread(ctx context.Context, order control.Pause, self string, keysPatience time.Duration) admin.PauseReceipt {
	r := admin.PauseReceipt{Applied: []admin.Enforcer{}, Unreached: []admin.Enforcer{}}
	problem := func(format string, args ...any) { r.Problems = append(r.Problems, fmt.Sprintf(format, args...)) }
	verb := verbOf(order.Paused)
	if err := p.switchKernel(true); err != nil {
		r.FailedHere = true
		problem("The kernel's packet filter has not taken the order: %s. As root, run: levee xdp %s INTERFACE", oneLine(err), verb)
	}
	saved := make(chan error, 1)
	go func() { saved <- p.save() }()
	if p.redis != nil {
		err := p.share(ctx)
		if err != nil {
			problem("Redis has not taken the order, so it holds only on this host, and the suspect: keys are as they were (%v). "+
				"A running levee passes it on when Redis is back. Until then, run levee %s on each other host that enforces.", err, verb)
		} else if err := p.settleSuspects(ctx, keysPatience); err != nil {
			r.Notes = append(r.Notes, fmt.Sprintf("Some suspect: keys are left to the levee that detects, which follows within seconds if it runs (%v).", err))
		}
		p.awaitEnforcers(ctx, &r, self, err == nil)
		if err == nil && len(r.Unreached) > 0 {
			problem("Some enforcers have not confirmed the order. On their hosts, run: levee %s", verb)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*pauseWait)
	defer cancel()
	if err := await(ctx, saved); err != nil {
		r.FailedHere = true
		problem("The order is not on disk, so a restart may undo it: %v.", err)
	}
	if r.Pause = *p.order.Load(); r.Pause.Supersedes(&order) {
		r.FailedHere = r.FailedHere || r.Pause.Paused != order.Paused
		problem("A later order, of %s by %s, holds in its place. If a clock was ahead, give yours again.", r.Pause.At.Format(time.RFC3339), r.Pause.Author)
	}
	return r
}

func (p *pauser) settleSuspects(ctx context.Context, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return p.redis.SettleSuspects(ctx)
}

// awaitEnforcers sorts those that report to Redis by whether they have the order. Without Redis it names those last seen.
func (p *pauser) awaitEnforcers(ctx context.Context, r *admin.PauseReceipt, self string, shared bool) {
	at, list := p.order.Load().At, *p.known.Load()
	lacks := func(e redisstore.Enforcer) bool { return !shared || e.PauseAt.Before(at) }
	for deadline := time.Now().Add(orderPatience); shared; {
		list = p.readRoster(ctx)
		awaited := slices.ContainsFunc(list, func(e redisstore.Enforcer) bool { return e.Name != self && lacks(e) && !e.Silent })
		if !awaited || time.Now().After(deadline) || !wake.After(ctx, tickEvery/10) {
			break
		}
	}
	for _, e := range list {
		switch e.About = layersOnly(e.About); {
		case e.Name == self:
		case !lacks(e):
			r.Applied = append(r.Applied, admin.Enforcer{Name: e.Name, About: e.About, State: admin.Current})
		case e.Silent || !shared:
			r.Unreached = append(r.Unreached, admin.Enforcer{Name: e.Name, About: e.About, State: admin.Silent})
		default:
			r.Unreached = append(r.Unreached, admin.Enforcer{Name: e.Name, About: e.About, State: admin.Behind})
		}
	}
}
