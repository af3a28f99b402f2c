package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/rollout"
)

// rolled is the court's answer about policies.
type rolled struct {
	Receipt rollout.Receipt
	// Refusal is why the order was not carried out, and Invalid says that its text is at fault.
	Refusal  string
	Invalid  bool
	Bulletin *rollout.Bulletin
	Book     *rollout.Book
	Status   rollout.Status
}

// rollQuestion is an order, or without one a look at the policy. Whole asks for the book too.
type rollQuestion struct {
	Order *rollout.Order
	Whole bool
}

func (q *rollQuestion) changes() bool { return q != nil && q.Order != nil && !q.Order.DryRun }

// askCourt takes the book along where this process keeps it.
func (d *Daemon) askCourt(ctx context.Context, q rollQuestion) (*rolled, string, error) {
	if d.options.Edge != nil {
		return nil, "", errNoJudge
	}
	q.Whole = q.Whole || d.options.Fleet == nil
	answer, err := d.ask(ctx, &question{Roll: &q})
	return answer.Rolled, answer.Unsaved, err
}

// PolicyBook implements [admin.Backend].
func (d *Daemon) PolicyBook(ctx context.Context) (*rollout.Book, rollout.Status, error) {
	answer, _, err := d.askCourt(ctx, rollQuestion{Whole: true})
	if err != nil {
		return nil, rollout.Status{}, err
	}
	return answer.Book, answer.Status, nil
}

// Roll implements [admin.Backend]. It answers once this process's own enforcers have the result.
func (d *Daemon) Roll(ctx context.Context, order *rollout.Order) (rollout.Receipt, error) {
	answer, unsaved, err := d.askCourt(ctx, rollQuestion{Order: order})
	switch {
	case err != nil:
		return rollout.Receipt{}, err
	case answer.Invalid:
		return rollout.Receipt{}, admin.Errorf(http.StatusUnprocessableEntity, "the policy is not valid, so nothing has changed:\n%s", answer.Refusal)
	case answer.Refusal != "":
		return rollout.Receipt{}, admin.Errorf(http.StatusConflict, "%s", answer.Refusal)
	case !answer.Receipt.Changed:
		return answer.Receipt, nil
	}
	d.reloading.Lock()
	defer d.reloading.Unlock()
	d.adopt(answer.Bulletin, answer.Book)
	receipt := answer.Receipt
	if unsaved != "" {
		receipt.Notes = append(receipt.Notes, "It is not in the audit yet: "+unsaved+".")
	}
	var troubles warningList
	d.addPolicyWarnings(&troubles)
	for _, trouble := range troubles {
		receipt.Notes = append(receipt.Notes, "Warning: "+trouble.text+".")
	}
	if unlike := d.versions.running.Load().unlikeFile; len(unlike) > 0 && order.Site == "" && order.Verb != rollout.Try {
		receipt.Notes = append(receipt.Notes, fmt.Sprintf(
			"The config file has other values for %s. The policy's hold, also over a restart, until those keys are edited there.", strings.Join(unlike, ", ")))
		if flag := d.versions.file.Load().Enforce; d.options.EnforceIsFlag && d.settings.Load().Enforce.Action() > flag.Action() {
			receipt.Notes = append(receipt.Notes, fmt.Sprintf("But a restart with --enforce=%s goes back to that step.", flag))
		}
	}
	return receipt, nil
}

// answerRoll runs on the court's goroutine.
func (d *Daemon) answerRoll(court *pipeline.Court, q *rollQuestion, at time.Time) *rolled {
	r := &rolled{}
	if q.Order != nil {
		var err error
		if r.Receipt, err = court.Roll(q.Order, at); err != nil {
			_, r.Invalid = errors.AsType[config.Problems](err)
			r.Refusal = err.Error()
			return r
		}
		if q.Order.Site != "" && d.options.Fleet == nil {
			// Only a checkpoint keeps an order on a model.
			d.loop.checkpoints.nextAt = time.Time{}
		}
	}
	book := court.PolicyBook()
	if r.Bulletin = book.Bulletin(); q.Whole {
		r.Book, r.Status = book, court.Rollout()
	}
	return r
}
