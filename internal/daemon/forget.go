package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/archive"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

// stepWait bounds each step of an erasure but the one that rewrites the audit.
const stepWait = time.Minute

// forgetting is one erasure under way. It goes on past a step that fails, so that as little as possible is left.
type forgetting struct {
	*Daemon
	admin.Erasure
}

func (f *forgetting) try(ctx context.Context, what string, step func(context.Context) error) (done bool) {
	ctx, cancel := context.WithTimeout(ctx, stepWait)
	defer cancel()
	return f.note(what, step(ctx))
}

func (f *forgetting) note(what string, err error) (done bool) {
	if err != nil {
		f.Unfinished = append(f.Unfinished, fmt.Sprintf("%s: %v", what, err))
	}
	return err == nil
}

// Forget implements [admin.Backend].
func (d *Daemon) Forget(ctx context.Context, subject schemas.Subject, dryRun bool) (admin.Erasure, error) {
	if d.options.Edge != nil {
		return admin.Erasure{}, errNoJudge
	}
	answer, err := d.askWithin(ctx, &question{Holdings: &subject})
	if err != nil {
		return admin.Erasure{}, err
	}
	f := &forgetting{d, admin.Erasure{Subject: subject, DryRun: dryRun, Enforcers: []admin.Enforcer{}, Unfinished: []string{}}}
	counted := f.count(ctx, d.folder.forgotten.Cut(subject, answer.Holdings.UpTo))
	if !dryRun {
		if answer, err = d.askWithin(ctx, &question{Erase: &subject}); err != nil {
			return admin.Erasure{}, err
		}
	}
	held := answer.Holdings
	f.UpTo, f.Lifted = held.UpTo, answer.Related
	f.Erased.Decisions, f.Erased.Standings = held.Decisions, held.Standings
	f.Erased.Visitors, f.Erased.Profiles, f.Erased.Examples = held.Visitors, held.Profiles, held.Examples
	var stones tombstone.Stones
	if !dryRun {
		if answer.Unsaved != "" {
			f.note("its decisions and strikes in the store", errors.New(answer.Unsaved))
		}
		stones = d.folder.forgotten.Cut(subject, f.UpTo)
		f.erase(ctx, stones, counted)
	}
	book := new(rollout.Book)
	f.try(ctx, "the policy's versions", func(ctx context.Context) error {
		answer, _, err := d.askCourt(ctx, rollQuestion{Whole: true})
		if err == nil {
			book = answer.Book
			d.reloading.Lock()
			defer d.reloading.Unlock()
			d.adopt(answer.Bulletin, book)
		}
		return err
	})
	var burial archive.Burial
	if d.archiver.archive != nil {
		f.try(ctx, "the tombstone in the archive", func(ctx context.Context) (err error) {
			burial, err = d.archiver.archive.Bury(ctx, stones)
			return err
		})
	}
	f.Remains = d.remains(subject, f.UpTo, burial, book)
	return f.Erasure, nil
}

func (d *Daemon) askWithin(ctx context.Context, q *question) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, stepWait)
	defer cancel()
	return d.ask(ctx, q)
}

// count reports whether the hot store answered.
func (f *forgetting) count(ctx context.Context, stones tombstone.Stones) bool {
	if activity, err := f.activity(ctx, f.Subject); f.note("counting its windows", err) {
		f.Erased.Windows = len(activity)
	}
	// Should this fail, the rows that wait are dropped all the same, only not counted.
	_ = f.flush(ctx)
	if spool := f.folder.spool; spool != nil {
		var err error
		f.Erased.Spooled, err = spool.CountCovered(stones)
		f.note("counting its rows in the spool", err)
	}
	return f.try(ctx, "its rows in the audit", func(ctx context.Context) error {
		rows, err := f.folder.forgotten.hot.CountCovered(ctx, stones)
		f.Erased.Records, f.Erased.Labels, f.Erased.Vectors = rows.Records, rows.Labels, rows.Vectors
		return err
	})
}

func (f *forgetting) erase(ctx context.Context, stones tombstone.Stones, auditAnswers bool) {
	f.folder.forgotten.Add(stones)
	f.try(ctx, "rows on their way to disk", func(ctx context.Context) error {
		if err := await(ctx, f.journal.commit(actions.Outcome{})); !deferred(err) {
			return err
		}
		return nil
	})
	f.note("the data folder", f.folder.settleStones(nil))
	if f.worker == nil {
		f.try(ctx, "the checkpoints", f.renewCheckpoints)
	}
	if f.Subject.Kind == schemas.KindDevice {
		f.try(ctx, "its reputation", func(ctx context.Context) error { return f.forgetDevice(ctx, f.Subject.ID) })
	}
	if auditAnswers {
		f.note("its rows in the audit", f.folder.eraseRows(ctx, stones))
	}
	var err error
	f.Enforcers, err = f.roster(ctx, orderPatience)
	f.note("asking which enforcers have dropped its decisions", err)
}

// renewCheckpoints leaves only one that was taken after the call.
func (d *Daemon) renewCheckpoints(ctx context.Context) error {
	done, begun := make(chan error, 1), false
	for !begun {
		err := d.onCore(ctx, func(*pipeline.Core) {
			c := &d.loop.checkpoints
			if c.writing != nil {
				return
			}
			begun = true
			if state := d.journal.look(); state.behind {
				done <- errOutcomesLost
				return
			}
			d.beginCheckpoint()
			written, relay := c.writing, make(chan checkpointResult, 1)
			c.writing = relay
			go func() {
				result := <-written
				err := result.err
				if err == nil {
					err = errors.Join(d.folder.remove(previousFile), d.folder.remove(damagedFile))
				}
				done <- err
				relay <- result
			}()
		})
		if err != nil {
			return err
		}
		if !begun && !wake.After(ctx, tickEvery/10) {
			return ctx.Err()
		}
	}
	return await(ctx, done)
}

// weighErasure runs on the court's goroutine, and gives the decisions in force that an erasure lifts.
func weighErasure(court *pipeline.Court, subject schemas.Subject, at time.Time, r *reply) []*schemas.Decision {
	r.Holdings = new(court.Holdings(subject, at))
	erasure := store.Erasure{Subject: subject, At: r.Holdings.UpTo}
	return inForce(court, at, erasure.Covers)
}
