package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/review"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/schemas"
)

// question is something for the court, which in a fleet may sit on another worker. Only one field is set.
// Workers exchange it and its reply as JSON.
type question struct {
	Order *command `json:"order,omitempty"`
	Lever *lever   `json:"lever,omitempty"`
	// PlanUndo asks what an undo would do, and Waiting for the bans that wait for a person.
	PlanUndo *actions.Undo `json:"plan_undo,omitempty"`
	Waiting  bool          `json:"waiting,omitempty"`
	// List asks for all decisions in force, Find for the one with an id, and Inspect for those that bear on a subject.
	List    bool             `json:"list,omitempty"`
	Find    string           `json:"find,omitempty"`
	Inspect *schemas.Subject `json:"inspect,omitempty"`
	// Begins asks for the steps in force whose ids begin so.
	Begins string `json:"begins,omitempty"`

	Review *review.Question `json:"review,omitempty"`
	Roll   *rollQuestion    `json:"roll,omitempty"`
	// Holdings asks what Erase would drop.
	Holdings *schemas.Subject `json:"holdings,omitempty"`
	Erase    *schemas.Subject `json:"erase,omitempty"`
}

// changes reports whether the question is an order, which a fleet carries out even if nobody waits for the answer.
func (q *question) changes() bool {
	return q.Order != nil || q.Lever != nil || q.Erase != nil || q.Roll.changes()
}

// readQuestion refuses a key that it does not know, since an order might reach further without it.
// Only the decision and the policies within one may have more.
func readQuestion(body []byte) (q question, err error) {
	var strict struct {
		question
		Order *struct {
			command
			Past json.RawMessage `json:"past"`
		} `json:"order"`
		Roll *struct {
			rollQuestion
			Order *struct {
				rollout.Order
				File, Before, Kept json.RawMessage
			}
		} `json:"roll"`
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := cmp.Or(decoder.Decode(&strict), json.Unmarshal(body, &q)); err != nil {
		return q, err
	}
	if q.Order != nil && !slices.Contains([]admin.Verb{admin.Ban, admin.Allow, admin.Unban, admin.Confirm}, q.Order.Verb) {
		return q, fmt.Errorf("unknown order %.40q", q.Order.Verb)
	}
	if q.Roll != nil && q.Roll.Order != nil && !q.Roll.Order.Verb.Known() {
		return q, fmt.Errorf("unknown order %.40q", q.Roll.Order.Verb)
	}
	return q, nil
}

// command is an order whose target has been looked up.
type command struct {
	Verb admin.Verb `json:"verb"`
	actions.Order
	// ID is the decision's, if the target was one, and IsAllow says that it is an exemption.
	ID      string `json:"id,omitempty"`
	IsAllow bool   `json:"is_allow,omitempty"`
	// Spare has an unban spare the address from networks' and campaigns' decisions.
	Spare bool `json:"spare,omitempty"`
	// Past is the audit's latest finding on a subject that has no decision in force. With LabelOnly, it only gets its label.
	Past      *schemas.Decision `json:"past,omitempty"`
	LabelOnly bool              `json:"label_only,omitempty"`
}

type reply struct {
	Review *review.Reply `json:"review,omitempty"`

	Receipt  admin.Receipt      `json:"receipt,omitzero"`
	Holdings *pipeline.Holdings `json:"holdings,omitempty"`
	// Refusal is why an order was not carried out, and Unsaved why one that was is not durable yet.
	Refusal   string              `json:"refusal,omitempty"`
	Unsaved   string              `json:"unsaved,omitempty"`
	Decisions []*schemas.Decision `json:"decisions,omitempty"`
	Dossier   pipeline.Dossier    `json:"dossier,omitzero"`
	Related   admin.Listing       `json:"related,omitzero"`
	// Unjudged says that an order found no decision of levee's own to label.
	Unjudged bool               `json:"unjudged,omitempty"`
	Budgets  []admin.SiteBudget `json:"budgets,omitempty"`
	Undone   *admin.UndoReceipt `json:"undone,omitempty"`
	Rolled   *rolled            `json:"rolled,omitempty"`
	// Unknown says what the judge could not read of a later release's question.
	Unknown string `json:"unknown,omitempty"`
}

// ask puts a question to the court, wherever it sits.
func (d *Daemon) ask(ctx context.Context, q *question) (reply, error) {
	if d.options.Fleet != nil {
		return d.askFleet(ctx, q)
	}
	var finish func(context.Context) reply
	if err := d.onCore(ctx, func(core *pipeline.Core) { finish = d.answer(core.Court, d.take, q, d.now()) }); err != nil {
		return reply{}, err
	}
	return finish(ctx), nil
}

// answer runs on the court's goroutine. What it gives does the rest elsewhere, so that the court waits for no disk.
func (d *Daemon) answer(court *pipeline.Court, take func() actions.Outcome, q *question, at time.Time) func(context.Context) reply {
	if q.Review != nil {
		finish := review.Answer(court, d.folder.keys, q.Review, at)
		return func(context.Context) reply { return reply{Review: finish()} }
	}
	var r reply
	var related []*schemas.Decision
	var durable <-chan error
	var lifted []*schemas.Decision
	var err error
	switch {
	case q.Order != nil:
		q.Order.At = at
		lifted, err = carryOut(court, q.Order, &r)
	case q.Lever != nil:
		err = q.Lever.pull(court, at, &r)
	case q.PlanUndo != nil:
		var plan []*actions.Undoing
		q.PlanUndo.At = at
		plan, err = court.PlanUndo(*q.PlanUndo)
		r.Undone = describeUndo(plan)
	case q.Roll != nil:
		r.Rolled = d.answerRoll(court, q.Roll, at)
	case q.Waiting:
		related = inForce(court, at, pipeline.Waits)
	case q.Holdings != nil:
		related = weighErasure(court, *q.Holdings, at, &r)
	case q.Erase != nil:
		related = weighErasure(court, *q.Erase, at, &r)
		court.Erase(*q.Erase, at)
	case q.List:
		r.Decisions = inForce(court, at, func(*schemas.Decision) bool { return true })
	case q.Begins != "":
		r.Decisions = inForce(court, at, func(held *schemas.Decision) bool {
			return strings.HasPrefix(held.ID, q.Begins) && held.Action != schemas.Allow
		})
	case q.Find != "":
		if decision, held := court.Decision(q.Find); held {
			r.Decisions = []*schemas.Decision{&decision}
		}
	case q.Inspect != nil:
		subject := *q.Inspect
		r.Dossier = court.Inspect(subject, at)
		campaigns := campaignsOf(r.Dossier.Decisions, subject)
		related = inForce(court, at, func(decision *schemas.Decision) bool {
			return decision.Subject != subject && (concerns(decision, subject) || slices.Contains(campaigns, decision.Subject))
		})
	}
	if err != nil {
		r = reply{Refusal: err.Error(), Unjudged: r.Unjudged}
	} else if q.changes() {
		durable = d.journal.commit(d.spellOutPardon(take(), lifted))
	}
	return func(ctx context.Context) reply {
		slices.SortFunc(r.Decisions, match.ByStart)
		r.Related = listing(related)
		if durable != nil {
			if err := await(ctx, durable); err != nil {
				r.Unsaved = err.Error()
			}
		}
		return r
	}
}

func inForce(court *pipeline.Court, at time.Time, wanted func(*schemas.Decision) bool) (decisions []*schemas.Decision) {
	for decision := range court.Held() {
		if decision.Expires.After(at) && wanted(decision) {
			decisions = append(decisions, decision)
		}
	}
	return decisions
}

func (d *Daemon) activity(ctx context.Context, subject schemas.Subject) (activity []pipeline.Activity, err error) {
	if d.worker != nil {
		ctx, cancel := context.WithTimeout(ctx, flushWait)
		defer cancel()
		return d.worker.Activity(ctx, subject)
	}
	err = d.onCore(ctx, func(core *pipeline.Core) { activity = core.Activity(subject) })
	return activity, err
}

func await(ctx context.Context, durable <-chan error) error {
	select {
	case err := <-durable:
		return err
	case <-ctx.Done():
		return errors.New("the disk has not answered in time")
	}
}

var errStarting = admin.Errorf(http.StatusServiceUnavailable, "levee is starting or too busy to answer; try again")
