package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/schemas"
)

var errOwnDecision = errors.New("the core that only matches has made a decision of its own")

func readLog(ctx context.Context, file string, each func(*collector.Batch) error) error {
	settings := config.Default()
	_, err := collector.ReadFiles(ctx, []string{file}, nil, pipeline.CollectorOptions(settings.Input, settings.TrustedProxies), each)
	return err
}

// matchLog prints the verdict of each line under the given decisions. It runs replay's core with every detector off,
// so the matcher is replay's, and visitors become established by the same lines.
func matchLog(ctx context.Context, out io.Writer, file string, decisions []schemas.Decision) error {
	settings := config.Default()
	settings.Enforce = config.Enforcement(schemas.Ban.String())
	d := &settings.Detectors
	for _, detector := range []*config.Detector{&d.Flood, &d.Scan, &d.Guess, &d.Slow, &d.Forest, &d.Campaign, &d.Gate} {
		detector.Mode = config.Off
	}
	core, words := pipeline.NewCore(&settings, pipeline.Options{Secret: []byte(secret)}), replay.NewVerdicts(out)
	waiting := slices.SortedStableFunc(slices.Values(decisions), func(a, b schemas.Decision) int { return countsFrom(&a).Compare(countsFrom(&b)) })
	return readLog(ctx, file, func(batch *collector.Batch) error {
		for i := range batch.Events {
			e := &batch.Events[i]
			for ; len(waiting) > 0 && !e.Time.Before(countsFrom(&waiting[0])); waiting = waiting[1:] {
				core.Restore(store.State{Decisions: waiting[:1]})
			}
			words.Request(e, batch.Lines[i], core.Process(e), nil)
		}
		if len(core.Take().Change.Put) > 0 {
			return errOwnDecision
		}
		return words.Flush(batch.LinesRead)
	})
}

// countsFrom is the first time at which a decision may stop a line. A campaign's rests on the ticks before its start.
// Any other starts at the stamp of the line that caused it, and does not say which line that was, so it spares them all.
func countsFrom(d *schemas.Decision) time.Time {
	if d.Detector == "campaign" {
		return d.Start
	}
	return d.Start.Add(time.Nanosecond)
}

// replayVerdicts takes the decisions from replay, which shows what the method itself costs.
func replayVerdicts(ctx context.Context, out io.Writer, file string) error {
	var decisions decisionList
	if _, err := replay.Run(ctx, replay.Job{Settings: config.Default(), Files: []string{file}}, &decisions); err != nil {
		return err
	}
	return matchLog(ctx, out, file, decisions)
}

// decisionList is a [replay.Sink].
type decisionList []schemas.Decision

func (*decisionList) Request(*schemas.Event, int64, schemas.Action, *schemas.Decision) {}
func (*decisionList) Flush(int64) error                                                { return nil }
func (l *decisionList) Outcome(outcome actions.Outcome)                                { *l = append(*l, outcome.Change.Put...) }
