package eval

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

// These bound the tally of a log, at about 500 bytes for a client and 100 for a second with abuse.
const (
	maxClients = 2_000_000
	maxSeconds = 5_000_000
)

type logSink struct {
	*tally[labelset.Client]
	truth *labelset.Truth
}

func (s logSink) Request(e *schemas.Event, line int64, verdict schemas.Action, cause *schemas.Decision) {
	if e.Note || e.IsReport() {
		return
	}
	who := s.truth.Of(e, line)
	c := s.byKey[who]
	if c == nil {
		who.Subject.ID = strings.Clone(who.Subject.ID)
		c = s.enrol(who, who)
	}
	s.count(c, e.Time, verdict, cause, verdict >= schemas.Challenge)
}

func (s logSink) Flush(int64) error {
	if len(s.clients) > maxClients {
		return fmt.Errorf("the logs have more than %d clients; evaluate a shorter stretch", maxClients)
	}
	if len(s.seconds) > maxSeconds {
		return fmt.Errorf("the logs have abuse in more than %d seconds; evaluate a shorter stretch", maxSeconds)
	}
	return nil
}

// Log replays logs, and scores the verdicts against their labels.
func Log(ctx context.Context, name string, job replay.Job, truth *labelset.Truth) (*Score, replay.Result, error) {
	sink := logSink{newTally[labelset.Client](), truth}
	result, err := replay.Run(ctx, job, sink)
	if err == nil {
		err = checkLines(truth, result.Read)
	}
	return sink.score(name), result, err
}

func checkLines(truth *labelset.Truth, read collector.Summary) error {
	switch last := truth.LastLine(); {
	case last == 0:
	case len(read.Files) != 1:
		return fmt.Errorf("labels by line need exactly one log, and %d were read", len(read.Files))
	case last > read.Files[0].Lines:
		return fmt.Errorf("the labels go up to line %d, but %s has %d lines; are they another log's?", last, read.Files[0].Name, read.Files[0].Lines)
	}
	return nil
}

// Record reads logs as a background for cases, without the clients that are labelled abusive or suspect.
func Record(ctx context.Context, settings *config.Config, files []string, stdin io.Reader, truth *labelset.Truth) (*sim.Recording, collector.Summary, error) {
	exemptions, err := replay.Exemptions(settings)
	if err != nil {
		return nil, collector.Summary{}, err
	}
	recording := &sim.Recording{}
	options := pipeline.CollectorOptions(settings.Input, settings.TrustedProxies)
	read, err := collector.ReadFiles(ctx, files, stdin, options, func(batch *collector.Batch) error {
		for i := range batch.Events {
			e := &batch.Events[i]
			if who := truth.Of(e, batch.Lines[i]); !e.Note && (who.Label == labelset.Honest || who.Label == labelset.None) {
				exempt := e.Client.IsValid() && exemptions.OfEvent(&schemas.Event{Client: e.Client}) != ""
				recording.Add(e, sim.Visitor{Kind: who.Kind, Unlabelled: who.Label == labelset.None, Exempt: exempt})
			}
		}
		return nil
	})
	if err == nil {
		err = checkLines(truth, read)
	}
	if err != nil {
		return nil, read, err
	}
	if err := recording.Learn(); err != nil {
		return nil, read, fmt.Errorf("the background %s: %w", strings.Join(files, ", "), err)
	}
	return recording, read, nil
}
