package daemon

import (
	"context"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/review"
)

// How long a page waits for the audit. A file is never down, only slow.
const serverPatience, filePatience = 5 * time.Second, 15 * time.Second

// Reviewer implements [admin.Backend].
func (d *Daemon) Reviewer() (admin.Reviewer, error) {
	if d.snapshot.Load() == nil {
		return nil, errStarting
	}
	desk := &review.Desk{
		Audit: d.folder.audit, Keys: d.folder.keys, Now: d.now, Patience: filePatience, Ask: d.askReview, Explain: d.Explain, History: d.history,
		// The status reports a disk that fails, and what is stored already is worth showing.
		Flush: func(ctx context.Context) { _ = d.flush(ctx) },
	}
	if d.folder.spool != nil {
		desk.Patience = serverPatience
	}
	return desk, nil
}

func (d *Daemon) askReview(ctx context.Context, q *review.Question) (*review.Reply, error) {
	answer, err := d.ask(ctx, &question{Review: q})
	return answer.Review, err
}

func (edge) Reviewer() (admin.Reviewer, error) { return nil, errNoJudge }
