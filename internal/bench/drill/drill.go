//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/levee/levee/internal/wake"
)

const drillWorkers = 3

// drill is one run.
type drill struct {
	*stage
	form
	settings string
	// sabotaged runs enforce nothing, ban a visitor and spoil the audit, which shows that each check can fail.
	sabotaged bool
	crowd     *crowd
	books     *books
	report    *report
}

// act is an attack, and the faults that overlap it. Each track's faults come in turn, and the tracks run side by side.
type act struct {
	name, unit string
	from       netip.Prefix
	attack     func(context.Context, *meter) error
	tracks     [][]fault
	span
}

func (d *drill) acts() []*act {
	site := d.crowd.site
	noRoom := stopped(d.clickHouse, d.clickHouseOutage())
	noRoom.meanwhile = func(ctx context.Context) error { return d.suffer(ctx, d.diskFull()) }
	return []*act{{
		name: "SYN flood", unit: "SYNs", from: forgedRange,
		attack: func(ctx context.Context, m *meter) error { return d.synFlood(ctx, m, d.synsPerSecond, d.crowd.known) },
		tracks: [][]fault{{hung(d.redis, d.redisOutage()), stopped(d.redis, d.redisOutage())}, {d.badConfig()}},
	}, {
		name: "Botnet", unit: "requests", from: botRange,
		attack: func(ctx context.Context, m *meter) error { site.botnet(ctx, m, d.hitsPerSecond); return nil },
		tracks: [][]fault{{d.judgeKilled()}, {hung(d.clickHouse, d.clickHouseOutage())}},
	}, {
		name: "Slow requests", unit: "connections", from: slowRange,
		attack: func(ctx context.Context, m *meter) error { site.slowRequests(ctx, m, d.slowAttackers); return nil },
		tracks: [][]fault{{d.brokerRestarted()}, {noRoom}},
	}}
}

func runDrill(ctx context.Context, s *stage, f form, sabotaged bool, r *report) (err error) {
	d, enforce := &drill{stage: s, form: f, sabotaged: sabotaged, report: r}, "ban"
	if sabotaged {
		enforce = "off"
	}
	d.settings = fmt.Sprintf(settingsText, enforce, s.BPFFS, f.syn, f.sharing, f.detectors, f.connections)
	if err := s.startFleet(ctx, drillWorkers, d.settings); err != nil {
		return err
	}
	if d.books, err = openBooks(ctx); err != nil {
		return err
	}
	failures, err := os.Create(filepath.Join(s.logs, "visitors.log"))
	if err != nil {
		return err
	}
	defer failures.Close()
	s.say("Visitors come.")
	d.crowd = site{s.network, gatePort}.startCrowd(ctx, f.habits, failures)
	stopOrders := d.startOrders(ctx)
	wake.After(ctx, f.warmUp)
	acts := d.acts()
	for _, a := range acts {
		if err := d.play(ctx, a); err != nil {
			return err
		}
	}
	err = await(ctx, patience, func(ctx context.Context) error { return errors.Join(d.isWhole(ctx), d.hasCaughtUp(ctx)) })
	if err != nil {
		return err
	}
	stopOrders()
	d.crowd.stop()
	d.judgeVisitors(acts)
	return d.closeBooks(ctx)
}

// startOrders has an operator ban an address each second, so that there are rows to lose during every fault.
func (d *drill) startOrders(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var active sync.WaitGroup
	active.Go(func() {
		schedule(ctx, steadily(1), func(time.Time) {
			if workers := d.runningWorkers(); len(workers) > 0 {
				active.Go(func() { d.books.order(context.WithoutCancel(ctx), pick(workers), addressIn(orderRange)) })
			}
		})
	})
	return func() { cancel(); active.Wait() }
}

func (d *drill) play(ctx context.Context, a *act) error {
	d.say("%s: begins.", a.name)
	m := newMeter(a.from)
	d.origin.attack.Store(m)
	attacking, stop := context.WithCancel(ctx)
	defer stop()
	var attack errgroup.Group
	attack.Go(func() error { defer stop(); return a.attack(attacking, m) })
	faults, suffering := errgroup.WithContext(attacking)
	for _, track := range a.tracks {
		faults.Go(func() (err error) {
			for i := 0; i < len(track) && err == nil; i++ {
				err = d.suffer(suffering, track[i])
			}
			return err
		})
	}
	err := faults.Wait()
	for err == nil && wake.After(attacking, pollEvery) {
		_, contained := containment(m.whole())
		if lasted := time.Since(m.began); lasted > d.attackFor && (contained || d.sabotaged) || lasted > d.attackFor+patience {
			break
		}
	}
	seconds := m.whole()
	stop()
	a.span = span{m.began, time.Now()}
	d.judgeAttack(a, seconds)
	return errors.Join(attack.Wait(), err, context.Cause(ctx), os.WriteFile(filepath.Join(d.logs, a.unit+".txt"), fmt.Appendln(nil, seconds), 0o600))
}

func (d *drill) judgeAttack(a *act, seconds []flow) {
	after, contained := containment(seconds)
	all, since := total(seconds), total(seconds[after:])
	result := fmt.Sprintf("no; %d of %d %s got through in %d s", all.through, all.sent, a.unit, len(seconds))
	if contained {
		result = fmt.Sprintf("after %d s; of %d %s a second for %d s, %.1f%% got through from then on",
			after, all.sent/len(seconds), a.unit, len(seconds), 100*float64(since.through)/float64(since.sent))
	}
	d.say("%s: ends.", a.name)
	d.report.check(a.name, contained, "contained", result)
}

func (d *drill) judgeVisitors(acts []*act) {
	views := d.crowd.views
	tallyOf(views, everyView).judge(d.report, "Page views served")
	noteFailures(d.report, views)
	d.report.note("  of regulars", tallyOf(views, func(v *view) bool { return v.regular }).String())
	d.report.note("  of newcomers", tallyOf(views, func(v *view) bool { return !v.regular }).String())
	d.report.note("  before any attack", tallyOf(views, func(v *view) bool { return v.due.Before(acts[0].span.from) }).String())
	for _, a := range acts {
		d.report.note("  during: "+a.name, tallyOf(views, func(v *view) bool { return a.holds(v.due) }).String())
	}
}

func (d *drill) closeBooks(ctx context.Context) error {
	if d.sabotaged {
		if err := d.spoilBooks(ctx); err != nil {
			return err
		}
	}
	// What was in Redis before the spools were found empty has had every chance to get its row.
	var seen []sighting
	var a audit
	err := await(ctx, patience, func(ctx context.Context) (err error) {
		seen = d.books.sightings()
		a, err = d.readAudit(ctx)
		return err
	})
	if err != nil {
		return err
	}
	judgeInnocents(d.report, d.books.sightings())
	d.books.judgeOrders(d.report)
	a.judge(d.report, seen, d.books.diskFull)
	return nil
}

func (d *drill) spoilBooks(ctx context.Context) error {
	before := d.books.orderCount()
	d.books.order(ctx, d.workers[0], addressIn(visitorRange))
	err := await(ctx, patience, func(context.Context) error { return d.books.hasOrderAfter(before) })
	for _, statement := range []string{
		"ALTER TABLE levee.audit DELETE WHERE id IN (SELECT id FROM levee.audit WHERE kind = 'decision' ORDER BY time, id LIMIT 1) SETTINGS mutations_sync = 2, allow_nondeterministic_mutations = 1",
		"SYSTEM STOP MERGES",
		"INSERT INTO levee.audit SELECT * FROM levee.audit WHERE kind = 'policy' LIMIT 1",
	} {
		if err == nil {
			_, err = query(ctx, statement)
		}
	}
	return err
}
