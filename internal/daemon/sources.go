package daemon

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
)

// historyBytes is how much of a file is read at the first start.
const historyBytes = 4 << 20

// openIntakes opens every source, or none.
func (d *Daemon) openIntakes(head checkpointHead) (intakes []*intake, err error) {
	settings := d.settings.Load()
	tails, err := Tails(settings)
	if err != nil {
		return nil, err
	}
	input := func(own *config.Input) collector.Options {
		if own == nil {
			own = &settings.Input
		}
		return pipeline.CollectorOptions(*own, settings.TrustedProxies)
	}
	keep := func(source live.Source, problem error) {
		if problem == nil {
			intakes = append(intakes, newIntake(source, head, d.now()))
		} else if err == nil {
			err = problem
		}
	}
	for _, source := range tails {
		resume := head.Positions["tail "+source.Path]
		keep(live.NewTail(live.TailOptions{Path: source.Path, Input: input(source.Input), Resume: resume, History: historyBytes}))
	}
	for _, source := range settings.Sources.Syslog {
		keep(live.NewSyslog(live.SyslogOptions{Listen: source.Listen, Senders: source.Senders, Input: input(source.Input)}))
	}
	for _, source := range settings.Sources.HTTP {
		keep(live.NewHTTP(live.HTTPOptions{
			Listen: source.Listen, Token: source.Token.Reveal(), TLSCert: source.TLSCert, TLSKey: source.TLSKey, Input: input(source.Input),
		}))
	}
	if d.options.Stdin != nil {
		keep(live.NewStream("stdin", d.options.Stdin, input(nil)))
	}
	if d.gate != nil {
		keep(d.gate.outlet.(*gateSource), nil)
	}
	if err != nil {
		for _, in := range intakes {
			if closer, ok := in.Source.(io.Closer); ok {
				closer.Close()
			}
		}
		return nil, err
	}
	return intakes, nil
}

// trustsIdentity reports whether a gate or any source authenticates users and devices. With no source, the top-level input says.
func (d *Daemon) trustsIdentity() bool {
	settings := d.settings.Load()
	if identity := &settings.Gate.Identity; identity.Headers.User+identity.Headers.Device != "" || identity.JWT != (config.JWT{}) {
		return true
	}
	var inputs []*config.Input
	for _, source := range distinctTails(settings) {
		inputs = append(inputs, source.Input)
	}
	for _, source := range settings.Sources.Syslog {
		inputs = append(inputs, source.Input)
	}
	for _, source := range settings.Sources.HTTP {
		inputs = append(inputs, source.Input)
	}
	for _, source := range settings.Sources.Kafka {
		inputs = append(inputs, source.Input)
	}
	if d.options.Stdin != nil || len(inputs) == 0 {
		inputs = append(inputs, nil)
	}
	return slices.ContainsFunc(inputs, func(own *config.Input) bool { return cmp.Or(own, &settings.Input).TrustIdentity })
}

// runIntakes starts the sources. The channel is closed once the context has ended and all have delivered their last.
func (d *Daemon) runIntakes(ctx context.Context) <-chan struct{} {
	var group sync.WaitGroup
	for _, in := range d.intakes {
		if in.label != gateSourceName {
			d.log.Info("reading", "source", in.label)
		}
		group.Go(func() {
			err := in.Run(ctx, func(batch live.Batch) error {
				d.deliver(in, batch)
				return nil
			})
			if ctx.Err() != nil {
				return
			}
			if in.end(err); err != nil {
				d.log.Error("a source has failed", "source", in.label, "error", err)
			} else {
				d.log.Info("a source has ended; levee runs until it is stopped", "source", in.label)
			}
		})
	}
	done := make(chan struct{})
	go func() {
		<-ctx.Done()
		d.stopping.Store(true)
		group.Wait()
		close(done)
	}()
	return done
}

// deliver blocks until the core takes the batch, which it does for as long as any source runs.
func (d *Daemon) deliver(in *intake, batch live.Batch) {
	now := d.now()
	for _, problem := range batch.Problems {
		if in.problemLog.allows(now, problemsPerPeriod, problemPeriod) {
			d.log.Warn("skipped a line", "source", in.label, "cause", problem.Cause, "shape", problem.Sample)
		}
	}
	began := time.Now()
	prepared := in.prepare(batch.Events)
	batch.Parsing += time.Since(began)
	backlog := in.offered(&batch, d.now())
	d.deliveries <- delivery{in, batch, prepared, backlog}
	in.taken(d.now())
}
