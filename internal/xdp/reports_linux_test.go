package xdp

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/testenv/frame"
	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/schemas"
)

// Each test here restates a way in which products of this kind have hurt their users.

func TestReport18MoreBansThanRoom(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		const room, count, allowed = 100_000, 200_000, "10.0.0.77"
		r.settings.XDP.MaxAddresses, r.settings.Allow = room, []schemas.Subject{subject(allowed)}
		gate, bans := match.NewSet(&match.Exemptions{}), []*schemas.Decision{r.ban("10.0.0.0/24", time.Hour), r.ban(allowed, time.Hour)}
		for i := range count {
			bans = append(bans, r.ban(nth("10.1.0.0", i), time.Hour))
		}
		r.start(bans...)
		r.settle(r.reconcile)
		if s := r.Status(); s.Wanted != count+1 || s.InForce != room+1 || s.Overflow != count-room {
			t.Fatalf("%+v", s)
		}
		r.passes(allowed)
		r.drops("10.0.0.78")
		var inside, outside *schemas.Decision
		for i := 2; i < len(bans); i += 9973 {
			d := bans[i]
			addr := d.Subject.Prefix.Addr()
			if layer, _ := r.Layer(d); layer == r.kernelLayer() {
				inside = d
				r.drops(addr.String())
				continue
			}
			outside = d
			r.passes(addr.String())
			expectLayer(t, r.Enforcer, d, LayerGate, "full")
			if gate.Put(d); gate.Match(&match.Request{Event: &schemas.Event{Client: addr}, Site: d.Site, At: r.now()}, false).Action != schemas.Ban {
				t.Errorf("the gate would let %s through", addr)
			}
		}
		if inside == nil || outside == nil {
			t.Fatal("the sample is all on one side")
		}
		r.Lift(inside.ID)
		if r.settle(); r.Status().InForce != room+1 || r.Status().Overflow != count-room-1 {
			t.Errorf("the room that a lift made was not used: %+v", r.Status())
		}
	})
}

func TestReport21TaggedFramesAreDropped(t *testing.T) {
	inEachMode(t, func(_ *testing.T, r *rig) {
		r.start(r.ban(abuser, time.Hour), r.ban(abuser6, time.Hour))
		for _, tags := range [][]uint16{nil, {frame.VLAN}, {frame.QinQ}, {frame.VLAN, frame.VLAN}, {frame.QinQ, frame.VLAN}, {frame.QinQ, frame.QinQ}} {
			r.expectFrames(false, frame.Frame{Source: abuser, Tags: tags}, frame.Frame{Source: abuser6, Tags: tags})
			r.expectFrames(true, frame.Frame{Source: neighbour, Tags: tags}, frame.Frame{Source: neighbour6, Tags: tags},
				frame.Frame{Source: abuser, Tags: tags, Port: 22}, frame.Frame{Source: abuser6, Tags: tags, Port: 22})
		}
	})
}

func TestReport22ARenewedBanSurvivesAWipe(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		pass := func(d time.Duration) {
			r.advance(d)
			r.settle(r.reconcile)
		}
		r.start(r.ban(abuser, time.Minute))
		pass(30 * time.Second)
		renewed := r.ban(abuser, 2*time.Minute)
		r.put(renewed)
		pass(40 * time.Second)
		r.drops(abuser)

		r.check(r.Server.Do(func() error {
			return r.kernel.Delete(filter.Addresses, []netip.Prefix{renewed.Subject.Prefix})
		}))
		r.check(r.Server.Do(func() error {
			return r.kernel.Put(filter.Addresses, []filter.Entry{{Prefix: subject(neighbour).Prefix, Left: time.Hour}})
		}))
		r.passes(abuser)
		r.drops(neighbour)
		before := r.Status().Repairs
		pass(0)
		r.drops(abuser)
		r.passes(neighbour)
		if s := r.Status(); s.Wanted != 1 || s.InForce != 1 || s.Repairs != before+2 {
			t.Errorf("%+v", s)
		}

		pass(renewed.Expires.Sub(r.now()) - 2*time.Second)
		r.drops(abuser)
		eventually(t, "the ban ends", func() bool { return r.countPassed(syns(abuser)...) == 1 })
		if early := renewed.Expires.Sub(r.now()); early > 20*time.Millisecond {
			t.Errorf("the ban ended %s early", early)
		}
		if pass(time.Second); r.Status().Wanted+r.Status().InForce != 0 {
			t.Errorf("after the end: %+v", r.Status())
		}
	})
}

func TestReport23AKillLeavesNoGapAndKeepsTheExpiry(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		ban, pardoned := r.ban(abuser, 10*time.Minute), r.ban(neighbour, 10*time.Minute)
		loader := exec.Command(os.Args[0])
		orders, err := json.Marshal(loaderOrders{r.settings.XDP, []*schemas.Decision{ban, pardoned}, pardoned.ID})
		r.check(err)
		loader.Env, loader.Stderr = append(os.Environ(), loaderVariable+"="+string(orders)), os.Stderr
		stdin, err := loader.StdinPipe()
		r.check(err)
		defer stdin.Close()
		stdout, err := loader.StdoutPipe()
		r.check(err)
		r.check(r.Server.Do(loader.Start))
		said, _ := bufio.NewReader(stdout).ReadString('\n')
		r.check(loader.Process.Kill())
		if err := loader.Wait(); said != "loaded\n" || !strings.Contains(fmt.Sprint(err), "killed") {
			t.Fatalf("the loader said %q and ended with %v", said, err)
		}

		r.watchFor(abuser, func() {
			r.advance(5 * time.Minute)
			r.open()
			r.settle(r.reconcile)
			r.Reset([]*schemas.Decision{ban})
			r.settle()
			r.passes(neighbour)
		})
		var held []filter.Entry
		r.check(r.Server.Do(func() error {
			return r.kernel.Scan(filter.Addresses, func(entries []filter.Entry) { held = append(held, entries...) })
		}))
		if len(held) != 1 || r.now().Add(held[0].Left).Sub(ban.Expires).Abs() > 2*time.Second {
			t.Errorf("the kernel holds %v, want the 5 minutes that are left", held)
		}
	})
}

// watchFor keeps sending from a banned address during some work, and fails if any frame gets through.
func (r *rig) watchFor(source string, work func()) {
	r.t.Helper()
	frames := slices.Repeat([][]byte{frame.Frame{Source: source}.Bytes()}, 1024)
	ctx, stop := context.WithCancel(r.t.Context())
	defer stop()
	var watcher errgroup.Group
	watcher.Go(func() error {
		for last := false; !last; {
			last = ctx.Err() != nil
			if passed, err := r.Deliver(frames...); err != nil || slices.Contains(passed, true) {
				return cmp.Or(err, fmt.Errorf("%s got through", source))
			}
		}
		return nil
	})
	work()
	stop()
	r.check(watcher.Wait())
}

const loaderVariable = "LEVEE_TEST_LOADER"

type loaderOrders struct {
	XDP       config.XDP
	Decisions []*schemas.Decision
	Lift      string
}

func TestMain(m *testing.M) {
	if orders := os.Getenv(loaderVariable); orders == "" {
		m.Run()
	} else if err := runLoader(orders); err != nil {
		fmt.Println(err)
	}
}

// runLoader is a process that enforces some decisions, lifts one, and waits to be killed.
func runLoader(text string) error {
	var orders loaderOrders
	if err := json.Unmarshal([]byte(text), &orders); err != nil {
		return err
	}
	e, err := Open(Options{Settings: enforcing(func(c *config.Config) { c.XDP = orders.XDP })})
	if err != nil {
		return err
	}
	go e.Run(context.Background())
	await := func(count int) {
		for e.Status().InForce != count {
			time.Sleep(time.Millisecond)
		}
	}
	time.AfterFunc(time.Minute, func() { os.Exit(1) })
	e.Reset(orders.Decisions)
	await(len(orders.Decisions))
	e.Lift(orders.Lift)
	await(len(orders.Decisions) - 1)
	fmt.Println("loaded")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
