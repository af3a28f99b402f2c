package replay

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

var errFull = errors.New("full")

// orderSink wants each line once and in order, and fails when it has had enough.
type orderSink struct {
	t            *testing.T
	seen, enough int64
}

func (s *orderSink) Request(e *schemas.Event, line int64, _ schemas.Action, _ *schemas.Decision) {
	if s.seen++; line != s.seen || e.ResponseBytes != s.seen {
		s.t.Errorf("request %d is line %d, with the event of line %d", s.seen, line, e.ResponseBytes)
	}
}

func (*orderSink) Outcome(actions.Outcome) {}

func (s *orderSink) Flush(lines int64) error {
	if lines >= s.enough {
		return errFull
	}
	return nil
}

func TestReadingAheadKeepsOrderAndStopsWithTheSink(t *testing.T) {
	// This reader refills one batch without end.
	read := func(ctx context.Context, _ collector.Options, each func(*collector.Batch) error) (collector.Summary, error) {
		var b collector.Batch
		for ctx.Err() == nil {
			b.LinesRead++
			e := schemas.Event{Time: time.Unix(1773480413, 0), Client: netip.MustParseAddr("192.0.2.10"), ResponseBytes: b.LinesRead}
			b.Events, b.Lines = append(b.Events[:0], e), append(b.Lines[:0], b.LinesRead)
			if err := each(&b); err != nil {
				return collector.Summary{}, err
			}
		}
		return collector.Summary{}, ctx.Err()
	}
	sink := &orderSink{t: t, enough: 10*batchesAhead + 1}
	if _, err := Run(t.Context(), Job{Settings: config.Default(), Read: read}, sink); !errors.Is(err, errFull) || sink.seen != sink.enough {
		t.Errorf("got %v after %d requests", err, sink.seen)
	}
}
