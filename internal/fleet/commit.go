package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/wake"
)

func (w *Worker) commit(ctx context.Context, topic *broker.Topic, marks map[int]broker.Mark) error {
	w.mu.Lock()
	member := w.member
	w.mu.Unlock()
	// A task that has lost its partition is ended before the member changes.
	if err := ctx.Err(); err != nil {
		return err
	}
	return topic.Commit(ctx, member, marks)
}

// commitSoon goes on trying through rebalances. A commit that seemed to fail may have been stored, so giving up
// would leave it unknown which snapshot must be kept.
func (w *Worker) commitSoon(ctx context.Context, topic *broker.Topic, marks map[int]broker.Mark) error {
	for {
		if err := w.commit(ctx, topic, marks); err == nil || errors.Is(err, broker.ErrRefused) || errors.Is(err, broker.ErrNoTopic) || !wake.After(ctx, 2*lookEvery) {
			return err
		}
	}
}

// noteText encodes what is kept with a committed offset.
func noteText(note any) string { return string(must(json.Marshal(note))) }

// commit stores how far each log partition's events have reached the shares' topic.
func (c *collect) commit(ctx context.Context) error {
	var failure error
	for _, log := range c.w.logs {
		marks, changed := map[int]broker.Mark{}, map[*queue]*progress{}
		for _, q := range c.owned() {
			if now := q.progress.Load(); q.log == log && now != nil && now.mark != q.committed {
				marks[q.partition], changed[q] = now.mark, now
			}
		}
		if len(marks) == 0 {
			continue
		}
		if err := c.w.commit(ctx, log.topic, marks); err != nil {
			failure = err
			continue
		}
		for q, now := range changed {
			q.committed = now.mark
		}
	}
	return failure
}

func (w *Worker) keepCommitting(ctx context.Context) {
	failures := 0
	for wake.After(ctx, commitEvery) {
		// Commits fail during every rebalance, which is no trouble.
		err := w.collect.commit(ctx)
		failures++
		if err == nil {
			failures = 0
		}
		if time.Duration(failures)*commitEvery > 2*w.options.Settings.Fleet.Failover || err == nil {
			w.troubles.note("committing offsets", err)
		}
	}
}
