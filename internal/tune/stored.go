package tune

import (
	"context"
	"regexp"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/history"
	"github.com/levee/levee/internal/labelset"
)

// A comment says until when findings went into a tolerance, so that the next run does not raise it for them again.
const notePrefix, noteMiddle = "levee tune set the tolerance of ", " on the findings before "

var notePattern = regexp.MustCompile(`(?m)^# ` + notePrefix + `(\w+)` + noteMiddle + `(\S+)`)

// FromStore reads the audit's roll-ups and findings.
func FromStore(ctx context.Context, o *Options, store *history.Store) (*Result, error) {
	spent := map[string]time.Time{}
	for _, note := range notePattern.FindAllStringSubmatch(config.PlainText(o.File), -1) {
		spent[note[1]], _ = time.Parse(time.RFC3339, note[2]) // A comment that was edited counts for nothing.
	}
	findings, err := store.Findings(ctx, spent)
	if err != nil {
		return nil, err
	}
	browsers, err := store.Browsers(ctx)
	if err != nil {
		return nil, err
	}
	result, s, err := recommend(ctx, o, store.Traffic(append(tunedTenants(&o.Settings), o.Tenants...)))
	if err != nil {
		return nil, err
	}
	result.Source = "store"
	if !findings.Reached.IsZero() {
		result.notef("The audit has more records than are read at once, so the detectors' figures begin at %s.", findings.Reached.Format(time.RFC3339))
	}
	since := coveredSince(findings, result.Until.Add(-o.Settings.Audit.Retention))
	b := Budget{Requests: s.ordinarySince(since)}
	for name, settings := range o.Settings.Detectors.All() {
		d := Detector{Name: name, requests: min(b.Requests, s.ordinarySince(findings.Since[name]))}
		if changed := findings.Since[name]; changed.After(since) && changed.After(result.Since) {
			result.Notes = append(result.Notes, history.SinceNote(name, changed))
		}
		for _, factor := range append([]float64{1}, raises[:]...) {
			trial := Trial{Tolerance: raised(settings.Tolerance, factor)}
			for _, c := range findings.Cases {
				stopped := c.Detector == name && c.Stopped > 0 && c.Reach() >= factor
				if stopped && trial.add(c.Label, browsers[c.Hash] || findings.Solved[c.Hash], c.Stopped) && factor == 1 {
					b.Clients = append(b.Clients, Client{c.Name, c.Label == labelset.Honest, name, c.Stopped})
				}
			}
			d.Tried = append(d.Tried, trial)
		}
		d.Now = d.Tried[0]
		b.Detectors = append(b.Detectors, d)
	}
	b.settle(o.Budget)
	result.adopt(b, func(detector string) comment {
		return comment{notePrefix + detector + noteMiddle, result.Until.Format(time.RFC3339)}
	})
	return result, nil
}

// coveredSince is from when the findings are whole. Traffic is kept for longer than they are, and deletion may be late.
func coveredSince(findings *history.Findings, retained time.Time) time.Time {
	switch {
	case !findings.Reached.IsZero():
		return findings.Reached
	case !findings.Oldest.IsZero() && findings.Oldest.Before(retained):
		return findings.Oldest
	}
	return retained
}
