package daemon

import (
	"context"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

const (
	// At most burstsPerPeriod senders are reported in a burstPeriod. Whoever forges SYNs chooses their senders,
	// and must not be able to fill the audit or the room for limits.
	burstPeriod, burstsPerPeriod = time.Minute, 128
	// burstWait bounds a send, and burstQueue is how many seconds' reports may wait behind it.
	burstWait, burstQueue = 10 * time.Second, 16
)

// burstRelay takes the kernel's reports of excess SYNs to detection, the way that a gate's events go.
type burstRelay struct {
	// outlet is nil at an edge without Kafka, where the reports are only logged.
	outlet     outlet
	d          *Daemon
	queue      chan []schemas.Event
	sent, lost atomic.Uint64

	// reported holds the senders of the period that ends at until. They belong to offer.
	reported map[burstSender]reportedBurst
	until    time.Time
}

type burstSender struct {
	addr    netip.Addr
	network bool
}

type reportedBurst struct {
	at time.Time
	// grave says that detection can act on it.
	grave bool
}

func (d *Daemon) openBurstRelay() (r *burstRelay, err error) {
	r = &burstRelay{d: d, outlet: coreOutlet{d}, queue: make(chan []schemas.Event, burstQueue), reported: map[burstSender]reportedBurst{}}
	if d.options.Fleet != nil || d.options.Edge != nil {
		r.outlet, err = d.openOutlet()
	}
	return r, err
}

// pickFresh keeps each sender's first burst of the period, and its first grave one: a flood that begins
// as a second ends is slight in its first report.
func (r *burstRelay) pickFresh(now time.Time, reports []schemas.Event) (fresh []schemas.Event) {
	if !now.Before(r.until) {
		clear(r.reported)
		r.until = now.Add(burstPeriod)
	}
	for i := range reports {
		report := &reports[i]
		sender, burst := burstSender{report.Client, report.WholeNetwork}, reportedBurst{report.Time, detector.IsGraveBurst(report)}
		last, known := r.reported[sender]
		// One burst has an event for each site, all of the same time.
		if known && (last.at.Equal(burst.at) || burst.grave && !last.grave) || !known && len(r.reported) < burstsPerPeriod {
			r.reported[sender], fresh = burst, append(fresh, *report)
		}
	}
	return fresh
}

// offer never waits.
func (r *burstRelay) offer(reports []schemas.Event) {
	fresh := r.pickFresh(r.d.now(), reports)
	if len(fresh) == 0 {
		return
	}
	select {
	case r.queue <- fresh:
	default:
		r.lost.Add(uint64(len(fresh)))
	}
}

func (r *burstRelay) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case reports := <-r.queue:
			r.send(ctx, reports)
		}
	}
}

func (r *burstRelay) send(ctx context.Context, reports []schemas.Event) {
	if r.outlet == nil {
		first := &reports[0]
		r.d.log.Info("SYNs are beyond their limit; with --role gate and --kafka, detection would hear of it",
			"sender", first.Client, "whole_network", first.WholeNetwork, "excess", first.ExcessSYNs, "dropped", first.Refused, "reports", len(reports))
		return
	}
	ctx, cancel := context.WithTimeout(ctx, burstWait)
	defer cancel()
	if r.outlet.send(ctx, reports) == nil {
		r.sent.Add(uint64(len(reports)))
	} else {
		r.lost.Add(uint64(len(reports)))
	}
}

// close may be called on nil.
func (r *burstRelay) close() {
	if r != nil && r.outlet != nil {
		r.outlet.close()
	}
}

// coreOutlet leads into this process's core. It is no source, so it neither counts as one nor is missed when quiet.
type coreOutlet struct{ d *Daemon }

func (o coreOutlet) send(ctx context.Context, batch []schemas.Event) error {
	return o.d.onCore(ctx, func(core *pipeline.Core) {
		for i := range batch {
			core.Process(&batch[i])
		}
		o.d.handOver()
	})
}

func (coreOutlet) close() {}
