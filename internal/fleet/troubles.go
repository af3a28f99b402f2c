package fleet

import (
	"context"
	"math/bits"
	"sync"
	"time"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/wake"
)

// logTroubleEvery keeps an outage, which every partition meets, to a few lines.
const logTroubleEvery = 30 * time.Second

// troubles holds the errors of the things that a worker keeps trying, by what they are.
type troubles struct{ sync.Map }

// note takes nil once the thing works, or is no longer wanted.
func (t *troubles) note(what string, err error) {
	if err == nil {
		t.Delete(what)
	} else {
		t.Store(what, err)
	}
}

// trouble gives one of the errors that keep the worker from its work, or nil.
func (w *Worker) trouble() error {
	for _, log := range w.logs {
		if err := log.topic.Trouble(); err != nil {
			return err
		}
	}
	for _, topic := range w.topics.all() {
		if err := (*topic).Trouble(); err != nil {
			return err
		}
	}
	for _, err := range w.troubles.Range {
		return err.(error)
	}
	return nil
}

func (w *Worker) logTroubles(ctx context.Context) {
	var loggedAt time.Time
	for wake.After(ctx, beatEvery) {
		switch err := w.trouble(); {
		case err != nil && time.Since(loggedAt) >= logTroubleEvery:
			loggedAt = time.Now()
			w.log.Error("a request to Kafka fails, and is repeated", "error", err)
		case err == nil && !loggedAt.IsZero():
			loggedAt = time.Time{}
			w.log.Info("Kafka works again")
		}
	}
}

// noteRejected counts an internal record that could not be used. Only the first is logged.
func (w *Worker) noteRejected(place broker.Place, cause error) {
	if w.rejected.Add(1) == 1 {
		w.log.Warn("an internal record is passed over, as is usual for a while after a change of the hash key or the sites", "partition", place, "cause", cause)
	}
}

// noteSkipped counts the records of a batch that cannot be read. It logs whenever their number has doubled.
func (w *Worker) noteSkipped(place broker.Place, batch *broker.Skipped) {
	if total := w.unreadable.Add(batch.Records()); bits.Len64(uint64(total)) > bits.Len64(uint64(total-batch.Records())) {
		w.log.Error("records cannot be read, and are skipped", "partition", place, "offset", batch.First, "records", batch.Records(), "in_all", total, "cause", batch.Cause)
	}
}
