package tune

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/history"
	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/schemas"
)

// maxClients bounds the challenged clients that each probe tells apart. Further ones count as without a label.
const maxClients = 200_000

// Cores is how many cores [FromLogs] runs side by side, at most.
func (o *Options) Cores() int {
	if o.Tighten {
		return 1 + len(raises) + len(cuts)
	}
	return 1 + len(raises)
}

// probe counts what one set of tolerances challenges.
type probe struct {
	detectors config.Detectors
	// core is nil for the present tolerances, which the replay itself runs.
	core *pipeline.Core
	hits map[hit]int64
}

type hit struct {
	client   schemas.Subject
	label    labelset.Label
	detector string
}

// learner is the sink of a replay for tuning.
type learner struct {
	*Options
	// spool is nil where only the detectors matter.
	spool *history.Spool
	// probes run from the lowest tolerances to the highest.
	probes  []*probe
	present *probe
	// people solved a challenge, or browsed like a person when they were found.
	people map[schemas.Subject]bool
	err    error
}

// FromLogs replays logs under the present tolerances and some others, over one parse.
func FromLogs(ctx context.Context, o *Options, job replay.Job) (result *Result, read replay.Result, err error) {
	spool, err := history.NewSpool()
	if err != nil {
		return nil, read, err
	}
	defer func() { err = errors.Join(err, spool.Close()) }()
	l := &learner{Options: o, spool: spool}
	if read, err = l.replay(ctx, job); err != nil {
		return nil, read, err
	}
	result, s, err := recommend(ctx, o, spool.Traffic)
	if err != nil {
		return nil, read, err
	}
	b := l.budget(s.ordinarySince(result.Since))
	if b.Replayed = !b.changes() || o.Rereadable; b.changes() && o.Rereadable {
		err = confirm(ctx, *o, job, &b)
	}
	if b.Verdict == Within && b.changes() {
		result.notef("Lower tolerances may hit honest clients that have no label. levee backtest shows who is newly hit.")
	}
	result.Source = "logs"
	result.adopt(b, noNote)
	return result, read, err
}

// confirm replays the recommended tolerances, and goes on from there if they fall short. The probes move all
// detectors together, and so do not show that one which stays may challenge whom another has spared.
func confirm(ctx context.Context, o Options, job replay.Job, b *Budget) error {
	const rounds = 3
	o.Tighten = false
	for range rounds {
		for _, d := range b.Detectors {
			o.Settings.Detectors.Named(d.Name).Tolerance = d.Then.Tolerance
		}
		l := &learner{Options: &o}
		if _, err := l.replay(ctx, job); err != nil {
			return err
		}
		check := l.budget(b.Requests)
		for i := range b.Detectors {
			b.Detectors[i].Then = check.Detectors[i].Then
		}
		if b.Then = check.Then; check.Verdict == Within {
			return nil
		}
		if check.Verdict != Reachable || b.Verdict != Reachable {
			break
		}
	}
	b.giveUp()
	return nil
}

func (l *learner) replay(ctx context.Context, job replay.Job) (replay.Result, error) {
	l.people = map[schemas.Subject]bool{}
	if err := l.makeProbes(job.Options.Secret); err != nil {
		return replay.Result{}, err
	}
	job.Settings, job.Options.Rollups = l.Settings, true
	job.Options.Labelled = func(e *schemas.Event) (abusive, known bool) {
		_, label := l.Labels.OfEvent(e)
		return label == labelset.Abusive, label != labelset.None
	}
	return replay.Run(ctx, job, l)
}

func (l *learner) makeProbes(secret []byte) (err error) {
	add := func(tolerance func(float64) float64, lower bool) {
		settings := l.Settings
		for _, d := range settings.Detectors.All() {
			d.Tolerance = tolerance(d.Tolerance)
		}
		if settings.Detectors != l.Settings.Detectors && err == nil {
			p := &probe{detectors: settings.Detectors, hits: map[hit]int64{}}
			// Lower tolerances find further subjects, and only roll-ups show how these browsed.
			p.core, err = replay.NewCore(settings, pipeline.Options{Secret: secret, Rollups: lower})
			l.probes = append(l.probes, p)
		}
	}
	for _, cut := range cuts {
		if l.Tighten {
			add(func(now float64) float64 { return min(now, cut) }, true)
		}
	}
	l.present = &probe{detectors: l.Settings.Detectors, hits: map[hit]int64{}}
	l.probes = append(l.probes, l.present)
	for _, factor := range raises {
		add(func(now float64) float64 { return raised(now, factor) }, false)
	}
	return err
}

func (l *learner) Request(e *schemas.Event, _ int64, _ schemas.Action, cause *schemas.Decision) {
	for _, p := range l.probes {
		met := cause
		if p.core != nil {
			p.core.Process(e)
			if met = p.core.LastDecision(); p.core.Pending() {
				l.notePeople(new(p.core.Take()))
			}
		}
		if met == nil || met.Action < schemas.Challenge || e.Note || !l.Window.Contains(e.Time) {
			continue
		}
		key := hit{detector: met.Detector}
		key.client, key.label = l.Labels.OfEvent(e)
		if key.client.ID = strings.Clone(key.client.ID); p.hits[key] == 0 && len(p.hits) >= maxClients {
			key.client = schemas.Subject{}
		}
		p.hits[key]++
	}
}

func (l *learner) Outcome(outcome actions.Outcome) {
	l.notePeople(&outcome)
	for i := range outcome.Pages {
		if page := &outcome.Pages[i]; l.spool != nil && l.err == nil && l.Window.Contains(minuteTime(page.Minute/60)) {
			l.err = l.spool.Add(page)
		}
	}
}

func (l *learner) Flush(int64) error { return l.err }

func (l *learner) notePeople(outcome *actions.Outcome) {
	if len(l.people) >= maxClients {
		return
	}
	for i := range outcome.Entries {
		if d := &outcome.Entries[i].Decision; d.Rule == detector.SolvedRule {
			l.people[d.Subject] = true
		}
	}
	for i := range outcome.Pages {
		for j := range outcome.Pages[i].Findings {
			if v := &outcome.Pages[i].Findings[j]; history.Browses(v.Values[measure.AssetShare], v.Values[measure.RefererShare]) {
				l.people[v.Subject] = true
			}
		}
	}
}

func (l *learner) budget(requests int64) Budget {
	for _, p := range l.probes {
		if p.core != nil {
			p.core.Flush()
			l.notePeople(new(p.core.Take()))
		}
	}
	b := Budget{Requests: requests}
	for name := range l.Settings.Detectors.All() {
		d := Detector{Name: name, requests: requests}
		for _, p := range l.probes {
			trial := Trial{Tolerance: p.detectors.Named(name).Tolerance}
			for key, count := range p.hits {
				if key.detector == name && trial.add(key.label, l.people[key.client], count) && p == l.present {
					b.Clients = append(b.Clients, Client{key.client.String(), key.label == labelset.Honest, name, count})
				}
			}
			if p == l.present {
				d.Now = trial
				d.Tried = slices.DeleteFunc(d.Tried, func(t Trial) bool { return t.Tolerance == trial.Tolerance })
			}
			d.Tried = append(d.Tried, trial)
		}
		b.Detectors = append(b.Detectors, d)
	}
	b.settle(l.Budget)
	return b
}

// noNote serves for logs, which are replayed under the present tolerances however old they are.
func noNote(string) comment { return comment{} }
