//go:build linux

package fleettest

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/sim"
)

const (
	// loadSeconds bounds the load, at about 80 requests a second. The test stops it once the faults are over.
	loadSeconds = 900
	loadEvery   = 200 * time.Millisecond
	// A new scanner comes every scannerEvery seconds, and is done after scanSeconds.
	scannerEvery, scanSeconds = 2, 2
	// eagerRequests for one thing in one second are two thirds of what earns a limit.
	eagerRequests = 40
)

// load is the traffic of the fault test, sent as its time comes.
type load struct {
	start time.Time
	hits  []sim.Hit
	// scanners are in the order of their coming.
	scanners, bots []string
	sent           atomic.Int64
	cancel         context.CancelFunc
	ended          chan error
}

func newLoad(world *sim.World) *load {
	world.Start = time.Now().Truncate(time.Second).Add(time.Second)
	l := &load{start: world.Start, ended: make(chan error, 1), bots: botnet(world, 30, 6, 36)}
	sim.Readers(world)
	for second := 0.0; second < loadSeconds; second++ {
		world.Person().Open(second, world.Page())
		// Each of these would be limited if its requests counted twice.
		eager := world.Person().As(script)
		for range eagerRequests {
			eager.Send(second, sim.Request{Target: "/v1/" + eager.Addr.String(), Bytes: 300})
		}
		if int(second)%scannerEvery == 0 {
			scanner := world.Bot().As(script)
			l.scanners = append(l.scanners, scanner.Addr.String())
			for i := range scanRequests {
				scanner.Send(second+float64(i*scanSeconds)/scanRequests, sim.Request{Target: fmt.Sprintf("/%s%s.php", world.Word(), world.Word()), Status: 404, Bytes: 153})
			}
		}
	}
	l.hits = world.Hits()
	return l
}

// run has a gateway's patience: what it cannot send while the broker is away, it sends afterwards.
func (l *load) run(f *fleet) {
	ctx, cancel := context.WithTimeout(f.Context(), loadSeconds*time.Second)
	l.cancel = cancel
	go func() {
		var err error
		for next := 0; err == nil && ctx.Err() == nil; time.Sleep(loadEvery) {
			from := next
			// Lines are stamped to the second. Each waits for a part of it, so that a fault can fall between them.
			for now := time.Now(); next < len(l.hits) && l.hits[next].Time.Before(now) && (next-from < 40 || now.Sub(l.hits[next].Time) > time.Second); {
				next++
			}
			err = f.logs.deal(f.Context(), linesOf(l.hits[from:next]))
			l.sent.Store(int64(next))
		}
		l.ended <- err
	}()
}

// stop gives what was sent, and the scanners that got to their end.
func (l *load) stop(f *fleet) (sent []sim.Hit, scanners []string) {
	l.cancel()
	f.check(<-l.ended)
	sent = l.hits[:l.sent.Load()]
	return sent, l.scanners[:(int(sent[len(sent)-1].Time.Sub(l.start).Seconds())-scanSeconds)/scannerEvery+1]
}

// nextScanner has yet to send anything.
func (l *load) nextScanner() string {
	return l.scanners[min(int(time.Since(l.start).Seconds())/scannerEvery+1, len(l.scanners)-1)]
}
