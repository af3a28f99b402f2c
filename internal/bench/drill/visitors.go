//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/internal/wake"
)

// minServed is the target for the share of page views that succeed.
const minServed = 0.999

// habits describe a site's visitors.
type habits struct {
	regulars int
	// A regular first comes within warmUp, and then about every returnEvery.
	warmUp, returnEvery time.Duration
	newcomersPerSecond  float64
	// patience is how long a page and its assets may take, from the moment at which the view was due.
	patience time.Duration
}

// crowd is the ordinary visitors. They keep to their schedule whatever the site does, so a stall counts in full.
type crowd struct {
	habits
	site  site
	known []*browser
	// failures gets a line for each view that fails.
	failures io.Writer
	stop     func()

	active sync.WaitGroup
	mu     sync.Mutex
	views  []view
}

type view struct {
	due time.Time
	// late is the part of took that had passed before the visitor even set out. It shows a machine that is short of CPU.
	took, late time.Duration
	regular    bool
	outcome
}

func (s site) startCrowd(ctx context.Context, h habits, failures io.Writer) *crowd {
	ctx, cancel := context.WithCancel(ctx)
	c := &crowd{habits: h, site: s, failures: failures}
	c.stop = func() { cancel(); c.active.Wait() }
	for range h.regulars {
		regular, gap := c.newVisitor(), rand.N(h.warmUp)
		c.known = append(c.known, regular)
		c.active.Go(func() {
			schedule(ctx, func() (next time.Duration) {
				next, gap = gap, 2*time.Second+atRandom(1/(h.returnEvery.Seconds()-2))()
				return next
			}, func(due time.Time) { c.open(regular, true, anyPage(), pick([]string{"", siteURL + "/"}), due) })
		})
	}
	c.active.Go(func() {
		schedule(ctx, atRandom(h.newcomersPerSecond), func(due time.Time) { c.active.Go(func() { c.visit(ctx, due) }) })
	})
	return c
}

func (c *crowd) newVisitor() *browser {
	if rand.IntN(5) == 0 {
		return c.site.newBrowser(visitorRange6)
	}
	return c.site.newBrowser(visitorRange)
}

func anyPage() string {
	switch rand.IntN(10) {
	case 0:
		return hotPath
	case 1, 2:
		return "/"
	}
	return fmt.Sprint("/items/", 1+rand.IntN(200))
}

// visit is a newcomer's. Half of them come without a referer, as the bots do.
func (c *crowd) visit(ctx context.Context, due time.Time) {
	newcomer, referer := c.newVisitor(), pick([]string{"", "https://search.example/"})
	for range 1 + rand.IntN(4) {
		page := anyPage()
		c.open(newcomer, false, page, referer, due)
		if referer, due = siteURL+page, due.Add(3*time.Second+rand.N(7*time.Second)); !wake.After(ctx, time.Until(due)) {
			return
		}
	}
}

// open does not wait for the view, which also outlasts the crowd's stop.
func (c *crowd) open(b *browser, regular bool, page, referer string, due time.Time) {
	c.active.Go(func() {
		ctx, cancel := context.WithDeadline(context.Background(), due.Add(c.patience))
		defer cancel()
		late := time.Since(due)
		result := b.view(ctx, page, referer)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.views = append(c.views, view{due, time.Since(due), late, regular, result}); result.failure != nil {
			fmt.Fprintf(c.failures, "%s %s regular=%t %s: %v\n", due.Format(time.TimeOnly), b.address, regular, page, result.failure)
		}
	})
}

// tally sums up page views. One that failed counts as slower than any that did not.
type tally struct {
	views, failed, solved, stale int
	p99, latest                  time.Duration
}

// never stands for the time of a view that failed.
const never = time.Duration(1<<63 - 1)

func tallyOf(views []view, counts func(*view) bool) (t tally) {
	var times []time.Duration
	for _, v := range views {
		switch {
		case !counts(&v):
			continue
		case v.failure != nil:
			t.failed, v.took = t.failed+1, never
		case v.solved:
			t.solved++
		case v.stale:
			t.stale++
		}
		times, t.latest = append(times, v.took), max(t.latest, v.late)
	}
	if t.views = len(times); t.views > 0 {
		slices.Sort(times)
		t.p99 = times[(t.views*99+99)/100-1]
	}
	return t
}

func everyView(*view) bool { return true }

func (t tally) servedShare() float64 { return float64(t.views-t.failed) / float64(max(t.views, 1)) }

func (t tally) String() string {
	p99 := "a failure"
	if t.p99 != never {
		p99 = fmt.Sprintf("%d ms", t.p99.Milliseconds())
	}
	return fmt.Sprintf("%.2f%%, %d of %d failed; p99 %s; %d solved a puzzle, %d got a last good page; set out up to %d ms late",
		100*t.servedShare(), t.failed, t.views, p99, t.solved, t.stale, t.latest.Milliseconds())
}

func (t tally) judge(r *report, name string) {
	r.check(name, t.servedShare() >= minServed, fmt.Sprintf("at least %g%%", 100*minServed), t.String())
}

// noteFailures gives a row for each way in which views failed, with the times to look up in the logs.
func noteFailures(r *report, views []view) {
	dues := map[string][]time.Time{}
	for _, v := range views {
		if cause := v.failure; cause != nil {
			// The outer errors name the visitor's address and port.
			for errors.Unwrap(cause) != nil {
				cause = errors.Unwrap(cause)
			}
			dues[cause.Error()] = append(dues[cause.Error()], v.due)
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(dues)) {
		first, last := slices.MinFunc(dues[cause], time.Time.Compare), slices.MaxFunc(dues[cause], time.Time.Compare)
		r.note("  failed: "+cause, fmt.Sprintf("%d, due from %s to %s", len(dues[cause]), first.Format(time.TimeOnly), last.Format(time.TimeOnly)))
	}
}
