package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	originWorkers, originBacklog = 16, 1024
	// meanWork makes a capacity of 200 requests a second.
	meanWork       = 80 * time.Millisecond
	originCapacity = originWorkers * float64(time.Second) / float64(meanWork)

	calmLoad, overload = 0.5, 5
	loginShare         = 0.05
	clientPatience     = 2 * time.Second
	// normalTime is twice what the slowest request takes at a calm origin, and some.
	normalTime = 300 * time.Millisecond

	minGoodShare, minLoginShare, maxRecovery = 0.85, 0.99, 8 * time.Second

	originBody = "made by the origin"
)

// admissionSettings turn detection off, so that nothing but admission protects the origin.
func admissionSettings(places int) string {
	return fmt.Sprintf("gate: {admission: {in_flight: %d, priorities: [{name: login, level: high, routes: [/login]}]}}\n", places) + noDetection
}

// frailOrigin slows down as requests pile up, by half with a full backlog, and finishes them even if their clients have left.
type frailOrigin struct {
	workers chan struct{}
	open    atomic.Int64
	// closed lets the backlog go when a trial is over.
	closed atomic.Bool
}

func newFrailOrigin() *frailOrigin { return &frailOrigin{workers: make(chan struct{}, originWorkers)} }

func (o *frailOrigin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer o.open.Add(-1)
	if o.open.Add(1) > originWorkers+originBacklog {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	work, _ := strconv.ParseFloat(r.URL.Query().Get("work"), 64) // Only the surge calls.
	if o.workers <- struct{}{}; !o.closed.Load() {
		time.Sleep(time.Duration(work * (1 + float64(max(o.open.Load()-originWorkers, 0))/(2*originBacklog))))
	}
	<-o.workers
	_, _ = io.WriteString(w, originBody) // The client may have gone.
}

// surge is a calm, an overload and a calm again.
type surge struct{ before, during, after time.Duration }

// call is one request. Its times are from the surge's start.
type call struct {
	due, ended  time.Duration
	login, good bool
}

// play sends random arrivals, each from an address of its own, however slow the answers are.
func (s surge) play(ctx context.Context, site string, transport http.RoundTripper) (calls []*call) {
	random, start := rand.New(rand.NewPCG(8, 8)), time.Now()
	client := netip.MustParseAddr("198.18.0.1")
	var running sync.WaitGroup
	for due := time.Duration(0); due < s.before+s.during+s.after && ctx.Err() == nil; client = client.Next() {
		time.Sleep(time.Until(start.Add(due)))
		c, path, from := &call{due: due, login: random.Float64() < loginShare}, "/items", client.String()
		if c.login {
			path = "/login"
		}
		url := fmt.Sprintf("%s%s?work=%d", site, path, int64(meanWork/2)+random.Int64N(int64(meanWork)))
		calls = append(calls, c)
		running.Go(func() {
			patience, cancel := context.WithDeadline(ctx, start.Add(c.due+clientPatience))
			defer cancel()
			c.good = fetch(patience, transport, from, url) && patience.Err() == nil
			c.ended = time.Since(start)
		})
		load := calmLoad
		if s.overloadedAt(due) {
			load = overload
		}
		due += time.Duration(random.ExpFloat64() * float64(time.Second) / (load * originCapacity))
	}
	running.Wait()
	return calls
}

func (s surge) overloadedAt(t time.Duration) bool { return t >= s.before && t < s.before+s.during }

func fetch(ctx context.Context, transport http.RoundTripper, from, url string) (good bool) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	request.Header = http.Header{"X-Forwarded-For": {from}, "User-Agent": {browserAgent}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return err == nil && response.StatusCode == http.StatusOK && string(body) == originBody
}

// survival is how a site came through a surge.
type survival struct {
	// offered and good are the overload's rates as multiples of the capacity, and logins the share of its log-ins that were good.
	offered, good, logins float64
	// recovery is when, after the overload, the last request was due that failed or was slow.
	recovery time.Duration
}

func (s surge) score(calls []*call) (v survival) {
	capacity, logins := originCapacity*s.during.Seconds(), 0.0
	for _, c := range calls {
		if c.good && s.overloadedAt(c.ended) {
			v.good += 1 / capacity
		}
		if !c.good || c.ended-c.due > normalTime {
			v.recovery = max(v.recovery, c.due-s.before-s.during)
		}
		if !s.overloadedAt(c.due) {
			continue
		}
		if v.offered += 1 / capacity; c.login {
			logins++
		}
		if c.login && c.good {
			v.logins++
		}
	}
	v.logins /= max(logins, 1)
	return v
}

func (v survival) judge() error {
	var misses []error
	if v.good < minGoodShare {
		misses = append(misses, fmt.Errorf("good responses were %.1f%% of the capacity", 100*v.good))
	}
	if v.logins < minLoginShare {
		misses = append(misses, fmt.Errorf("%.1f%% of the log-ins succeeded", 100*v.logins))
	}
	if v.recovery > maxRecovery {
		misses = append(misses, fmt.Errorf("service took %s to be normal again", v.recovery))
	}
	return errors.Join(misses...)
}

func (b *bench) compareOverloads(ctx context.Context) error {
	s := surge{before: 2 * time.Second, during: 15 * time.Second, after: 20 * time.Second}
	fmt.Printf("An origin that can finish %.0f requests a second, offered %d times that for %s, and then half of it for %s\n", originCapacity, overload, s.during, s.after)
	fmt.Printf("  %-26s %8s %18s %9s %15s\n", "", "offered", "good, of capacity", "log-ins", "normal after s")
	var misses []error
	// An operator may not know the origin's capacity, so one cap is far too high.
	for _, places := range []int{0, originWorkers * 5 / 4, originWorkers * 4} {
		name := fmt.Sprint("levee, in_flight: ", places)
		if places == 0 {
			name = "no levee"
		}
		v, err := b.survive(ctx, s, places)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		fmt.Printf("  %-26s %7.2fx %17.1f%% %8.1f%% %15.1f\n", name, v.offered, 100*v.good, 100*v.logins, v.recovery.Seconds())
		if err := v.judge(); err != nil && places > 0 {
			misses = append(misses, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(misses...)
}

func (b *bench) survive(ctx context.Context, s surge, places int) (survival, error) {
	origin := newFrailOrigin()
	defer origin.closed.Store(true)
	address, stop, err := serve(origin)
	if err != nil {
		return survival{}, err
	}
	defer stop()
	if places > 0 {
		if address, stop, err = b.startLevee(ctx, admissionSettings(places), "--upstream", "http://"+address); err != nil {
			return survival{}, err
		}
		defer stop()
	}
	transport := &http.Transport{MaxIdleConnsPerHost: originBacklog}
	defer transport.CloseIdleConnections()
	return s.score(s.play(ctx, "http://"+address, transport)), ctx.Err()
}
