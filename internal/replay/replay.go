// Package replay runs recorded logs through the core, as if levee had been enforcing when they were written.
package replay

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// secret is fixed and public, so that every run gives the same decisions. It protects nothing that is stored.
const secret = "levee replay"

// Sink receives a replay's results in order.
type Sink interface {
	// Request gets each event with its line, its verdict, and the decision behind that verdict, if any.
	Request(e *schemas.Event, line int64, verdict schemas.Action, cause *schemas.Decision)
	// Outcome gets the decisions, refusals and alerts as they are made.
	Outcome(outcome actions.Outcome)
	// Flush says that the given number of lines are done. Its error ends the replay.
	Flush(lines int64) error
}

// Job is what to replay.
type Job struct {
	Settings config.Config
	// Options are the core's, but for its crawlers.
	Options pipeline.Options
	// Files are names or globs, and "-" for Stdin.
	Files []string
	Stdin io.Reader
	// Read, if set, is read in place of Files, on another goroutine.
	Read func(context.Context, collector.Options, func(*collector.Batch) error) (collector.Summary, error)
	// Progress, if set, is called after each batch.
	Progress func(*collector.Batch)
}

// Result is what was read, and what the core made of it.
type Result struct {
	Read  collector.Summary
	Stats pipeline.Stats
	// Alerts are the first maxAlerts of the ladder's, each sentence once.
	Alerts []Alert
}

// maxAlerts is enough for each kind of alert on dozens of sites.
const maxAlerts = 100

// Alert is a sentence that a running levee would have logged for someone to read at once.
type Alert struct {
	Text  string
	First time.Time
	Times int
}

func (r *Result) alert(text string, at time.Time) {
	if i := slices.IndexFunc(r.Alerts, func(a Alert) bool { return a.Text == text }); i >= 0 {
		r.Alerts[i].Times++
	} else if len(r.Alerts) < maxAlerts {
		r.Alerts = append(r.Alerts, Alert{Text: text, First: at, Times: 1})
	}
}

// Run replays the input. The core uses no clock, network or data folder, so the same input always gives the same results.
// After an error, the Result covers what was read until then.
func Run(ctx context.Context, job Job, sink Sink) (Result, error) {
	job.Options.Backlog = true
	core, err := NewCore(job.Settings, job.Options)
	if err != nil {
		return Result{}, err
	}
	var result Result
	take := func() {
		outcome := core.Take()
		for _, text := range outcome.Alerts {
			result.alert(text, core.Now())
		}
		sink.Outcome(outcome)
	}
	var lines int64
	result.Read, err = job.readAhead(ctx, core.NewPreparer(), func(batch *readyBatch) error {
		for i := range batch.Events {
			verdict := core.ProcessPrepared(&batch.prepared[i])
			sink.Request(&batch.Events[i], batch.Lines[i], verdict, core.LastDecision())
			if core.Pending() {
				take()
			}
		}
		if job.Progress != nil {
			job.Progress(&batch.Batch)
		}
		lines = batch.LinesRead
		return sink.Flush(lines)
	})
	core.Flush()
	take()
	if flushErr := sink.Flush(lines); err == nil {
		err = flushErr
	}
	result.Stats = core.Stats()
	return result, err
}

// NewCore makes a core that takes every step up to a ban, with the settings' crawlers, and by default a replay's secret.
func NewCore(settings config.Config, options pipeline.Options) (*pipeline.Core, error) {
	settings = Enforcing(settings)
	if options.Secret == nil {
		options.Secret = []byte(secret)
	}
	var err error
	if options.Crawlers, err = rangesOr(&settings, options.Crawlers); err != nil {
		return nil, err
	}
	return pipeline.NewCore(&settings, options), nil
}

// Enforcing gives settings under which every site takes every step up to a ban.
func Enforcing(settings config.Config) config.Config {
	settings.Enforce = config.Enforcement(schemas.Ban.String())
	settings.Sites = slices.Clone(settings.Sites)
	for i := range settings.Sites {
		settings.Sites[i].Enforce = ""
	}
	return settings
}

// Exemptions gives those whom a replay never acts on.
func Exemptions(settings *config.Config) (*match.Exemptions, error) {
	ranges, err := rangesOr(settings, nil)
	if err != nil {
		return nil, err
	}
	return pipeline.Exemptions(settings, nil, ranges, nil), nil
}

// rangesOr reads the settings' crawler ranges, if they name any. A replay looks into no data folder.
func rangesOr(settings *config.Config, otherwise *crawlers.Ranges) (*crawlers.Ranges, error) {
	if path := settings.Crawlers.RangesFile; path != "" {
		return crawlers.LoadRanges(path)
	}
	return otherwise, nil
}
