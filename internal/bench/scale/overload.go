//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

const (
	// levee runs for slice of each period, on one core. Otherwise outrunning it would take gigabytes of log.
	slice, period = 5 * time.Millisecond, 50 * time.Millisecond
	// The input is firstExcess times the rate at which levee read a backlog. That rate is rough, so the input
	// grows by excessStep, up to maxExcess, until a levee that sheds nothing stops the flood late.
	firstExcess, excessStep, maxExcess = 1.4, 0.2, 2.5
	// The crowd comes for crowdFor. After floodAfter, floodRate of its requests a second are those of one address.
	crowdFor, floodAfter, floodRate = 40 * time.Second, 30 * time.Second, 200
	// maxDecisionDelay is how soon that address must be stopped while levee sheds.
	maxDecisionDelay = 5 * time.Second
	imagesPerPage    = 10
)

var (
	flooder = netip.MustParseAddr("203.0.113.7")

	errNotOutrun = errors.New("the input did not outrun levee")
	errLate      = errors.New("the flood was stopped late")
	errHarmed    = errors.New("someone other than the flooder has a decision")
)

// overload has a crowd of visitors outrun a slowed levee, with and without shedding, and times a flood's decision.
func (b *bench) overload() error {
	var rate float64
	err := b.slowed(false, func(ctx context.Context, r *running) (err error) {
		rate, err = r.capacity(ctx, b.lines)
		return err
	})
	if err != nil {
		return err
	}
	fmt.Printf("on a tenth of one core levee reads a backlog at %.0f lines a second; a crowd comes for %v, and a flood after %v\n", rate, crowdFor, floodAfter)
	for excess := firstExcess; excess < maxExcess; excess += excessStep {
		fmt.Printf("at %.1f times that rate:\n", excess)
		off, err := b.outrun(false, excess*rate)
		if err != nil {
			return err
		}
		if off.delay <= maxDecisionDelay {
			continue
		}
		on, err := b.outrun(true, excess*rate)
		if err != nil {
			return err
		}
		return judgeOverload(off, on)
	}
	return errNotOutrun
}

// outrun gives a slowed levee so many lines a second, and prints how it fared.
func (b *bench) outrun(shed bool, rate float64) (*outcome, error) {
	var o outcome
	if err := b.slowed(shed, func(ctx context.Context, r *running) error { return o.watch(ctx, r, rate) }); err != nil {
		return nil, err
	}
	state := o.process.ProcessState
	fmt.Printf("  shed: %-5t %.2f µs of CPU a line\n", shed, 1e6*(state.UserTime()+state.SystemTime()).Seconds()/float64(o.status.Events))
	fmt.Printf("  shed: %-5t flood stopped after %.1f s, lag up to %.1f s, %d others with a decision; deepest stage %s; of %d requests shed: %v\n",
		shed, o.delay.Seconds(), o.lag, o.others, o.deepest.Stage, o.status.Events, o.status.Shedding.Requests)
	return &o, nil
}

func judgeOverload(off, on *outcome) error {
	switch {
	case off.delay <= maxDecisionDelay || on.deepest.Depth == 0:
		return errNotOutrun
	case on.delay > maxDecisionDelay:
		return errLate
	case on.others > 0:
		return errHarmed
	}
	return nil
}

// slowed runs a levee that is kept stopped for most of the time.
func (b *bench) slowed(shed bool, work func(context.Context, *running) error) error {
	config, err := b.configure(1, fmt.Sprintf("overload: {shed: %t}", shed))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	r, err := b.start(ctx, config, "GOMAXPROCS=1")
	if err != nil {
		return err
	}
	working, done := context.WithCancel(ctx)
	var brake sync.WaitGroup
	brake.Go(func() {
		for working.Err() == nil && r.cmd.Process.Signal(syscall.SIGSTOP) == nil {
			time.Sleep(period - slice)
			_ = r.cmd.Process.Signal(syscall.SIGCONT)
			time.Sleep(slice)
		}
	})
	err = work(working, r)
	done()
	brake.Wait()
	_, stopErr := r.stop()
	return errors.Join(err, stopErr)
}

// writeCrowd has new visitors come until the log has so many lines.
func (w *logWriter) writeCrowd(lines int) {
	for w.lines < lines {
		w.view(w.client(w.lines/(1+len(assets)+imagesPerPage)), w.world.Page(), imagesPerPage)
	}
}

// capacity gives the lines a second at which levee reads a backlog.
func (r *running) capacity(ctx context.Context, lines int) (float64, error) {
	w, began := newLogWriter(r.log, 1), time.Now()
	const seconds = 5
	for second := range seconds {
		w.at(began.Add(time.Duration(second-seconds) * time.Second))
		w.writeCrowd((second + 1) * lines / seconds)
	}
	if err := w.Flush(); err != nil {
		return 0, err
	}
	_, err := r.awaitEvents(ctx, w.lines)
	return float64(w.lines) / time.Since(began).Seconds(), err
}

// outcome is how one levee fared.
type outcome struct {
	// delay runs from the flood's first line to its challenge or ban being in force.
	delay   time.Duration
	lag     float64
	others  int
	deepest admin.Shedding
	status  admin.Status
	process *exec.Cmd
}

func (o *outcome) watch(ctx context.Context, r *running, rate float64) error {
	began, w := time.Now(), newLogWriter(r.log, 1)
	o.process = r.cmd
	written := make(chan error, 1)
	go func() { written <- w.writeOverload(began, rate) }()
	err := o.poll(ctx, r, began)
	if err = errors.Join(err, <-written); err != nil {
		return err
	}
	if o.status, err = r.awaitEvents(ctx, w.lines); err != nil {
		return err
	}
	decisions, err := r.Decisions(ctx)
	o.others = len(slices.DeleteFunc(decisions, func(d schemas.Decision) bool { return d.Subject == schemas.AddressSubject(flooder) }))
	return err
}

func (o *outcome) poll(ctx context.Context, r *running, began time.Time) error {
	for o.deepest.Stage = "none"; o.delay == 0; time.Sleep(200 * time.Millisecond) {
		status, err := r.Status(ctx)
		if err != nil {
			return err
		}
		if o.lag = max(o.lag, status.LagSeconds); status.Shedding.Depth > o.deepest.Depth {
			o.deepest = *status.Shedding
		}
		if slices.ContainsFunc(status.Made, func(c admin.DecisionCount) bool { return c.Action >= schemas.Challenge }) {
			o.delay = time.Since(began) - floodAfter
		}
	}
	return nil
}

func (w *logWriter) writeOverload(began time.Time, rate float64) error {
	floods := 0
	for elapsed := time.Duration(0); elapsed < crowdFor; elapsed = time.Since(began) {
		w.at(began.Add(elapsed))
		for ; floods < int(floodRate*(elapsed-floodAfter).Seconds()); floods++ {
			w.line(client{w.hosts[0], w.agents[0], flooder}, "GET", w.world.HotPage(), 200, 24_000, "-")
		}
		w.writeCrowd(int(rate * elapsed.Seconds()))
		if err := w.Flush(); err != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
	return nil
}
