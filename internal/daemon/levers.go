package daemon

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// undoTime is how long an undo begins further parts before it answers.
const undoTime = 6 * time.Second

// lever is an order that names no subject. One of its pointers is set.
type lever struct {
	Order     actions.Order   `json:"order"`
	Pause     *control.Pause  `json:"pause,omitempty"`
	Challenge *schemas.Traits `json:"challenge,omitempty"`
	// Budget is the bans for an hour, or 0 for the config's.
	Budget *int          `json:"budget,omitempty"`
	Undo   *actions.Undo `json:"undo,omitempty"`
}

func orderOf(terms admin.Terms) actions.Order {
	return actions.Order{Site: terms.Site, For: terms.For, Author: terms.Author, Reason: terms.Reason}
}

// pull reads nothing but the court and the lever, since a fleet's next judge must be able to repeat it.
func (l *lever) pull(court *pipeline.Court, at time.Time, r *reply) error {
	switch l.Order.At = at; {
	case l.Pause != nil:
		court.SetPause(*l.Pause, at)
	case l.Challenge != nil:
		before := inForce(court, at, func(d *schemas.Decision) bool { return d.Traits.Pattern })
		made, err := court.ChallengeRoute(l.Order, *l.Challenge)
		before = slices.DeleteFunc(before, func(d *schemas.Decision) bool { return d.Subject != made.Subject })
		r.Receipt = admin.Receipt{Subject: made.Subject, Decision: &made, Lifted: listing(before), Remaining: []schemas.Decision{}}
		return err
	case l.Budget != nil:
		sites, err := court.RaiseBudget(l.Order, *l.Budget)
		for _, site := range sites {
			r.Budgets = append(r.Budgets, admin.SiteBudget{Site: site.Name, Bans: site.BanBudget, BansLeft: site.BansLeft, Until: site.BudgetUntil})
		}
		return err
	case l.Undo != nil:
		l.Undo.At = at
		done, more, err := court.Undo(*l.Undo)
		r.Undone = describeUndo(done)
		r.Undone.Unfinished = more
		return err
	}
	return nil
}

func describeUndo(plan []*actions.Undoing) *admin.UndoReceipt {
	receipt := &admin.UndoReceipt{ByRule: map[string]int{}, Subjects: len(plan)}
	var lifted []*schemas.Decision
	for _, u := range plan {
		lifted, receipt.Strikes = append(lifted, u.Lifted...), receipt.Strikes+u.Strikes
	}
	for _, d := range lifted {
		receipt.ByRule[d.Rule]++
	}
	receipt.Lifted = listing(lifted)
	return receipt
}

// askOrder gives the court's answer once it is durable.
func (d *Daemon) askOrder(ctx context.Context, name string, q *question) (reply, error) {
	answer, err := d.ask(ctx, q)
	if err == nil {
		err = d.failureOf(name, &answer)
	}
	return answer, err
}

func (d *Daemon) failureOf(name string, answer *reply) error {
	switch {
	case answer.Refusal != "":
		return admin.Errorf(http.StatusConflict, "%s %s", name, answer.Refusal)
	case answer.Unsaved != "" && d.worker != nil:
		return admin.Errorf(http.StatusServiceUnavailable, "the %s holds, but is not stored yet, and other hosts may lack it: %s", name, answer.Unsaved)
	case answer.Unsaved != "":
		return admin.Errorf(http.StatusServiceUnavailable,
			"the %s holds for now, but it is not on disk and a restart may undo it; repeat it once storage works: %s", name, answer.Unsaved)
	}
	return nil
}

// Challenge implements [admin.Levers].
func (d *Daemon) Challenge(ctx context.Context, order admin.CheckedChallenge) (admin.Receipt, error) {
	answer, err := d.askOrder(ctx, "challenge", &question{Lever: &lever{Order: orderOf(order.Terms), Challenge: &order.Traits}})
	if err != nil {
		return admin.Receipt{}, err
	}
	receipt := answer.Receipt
	if receipt.Decision.Observed {
		receipt.Notes = append(receipt.Notes, "levee is only observing challenges here, so this one is recorded and never takes effect. Set enforce to challenge, or run levee with --enforce=challenge, then repeat it.")
	}
	receipt.Notes = append(receipt.Notes, admin.HintUnban+receipt.Decision.ID)
	d.notePause(&receipt)
	d.confirm(ctx, &receipt)
	return receipt, nil
}

func (d *Daemon) notePause(receipt *admin.Receipt) {
	if d.pauser.inForce() != nil {
		receipt.Notes = append(receipt.Notes, "Enforcement is paused, so this stops nobody until the pause ends.")
	}
}

// PreviewChallenge implements [admin.Levers].
func (d *Daemon) PreviewChallenge(ctx context.Context, order admin.CheckedChallenge) (admin.ChallengePreview, error) {
	query := pipeline.AudienceQuery{Site: cmp.Or(order.Site, schemas.AllSites), Traits: order.Traits, Now: d.now()}
	p := admin.ChallengePreview{Site: query.Site, Traits: query.Traits}
	if names := d.settings.Load().SiteNames(); query.Site != schemas.AllSites && !slices.Contains(names, query.Site) {
		return p, admin.Errorf(http.StatusConflict, "there is no site %.80q; the sites are %q", query.Site, names)
	}
	var err error
	if p.Audience, err = d.audience(ctx, &query); err != nil {
		return p, err
	}
	if p.SiteRequests == 0 {
		p.Notes = []string{"levee has counted no request there in the last 5 minutes, or none since it started, so it cannot tell whom this would meet."}
		return p, nil
	}
	// Over a few seconds, one page would pass for a high rate.
	const minSeconds = 10
	p.Seconds = max(query.Now.Sub(p.From).Round(time.Second).Seconds(), minSeconds)
	p.PerMinute, p.Share = float64(p.Challenged)*60/p.Seconds, float64(p.Challenged)/float64(p.SiteRequests)
	if p.Browsers > 0 {
		p.Notes = append(p.Notes, "An agent is only a claim: bots pose as browsers, and a page's own background calls cannot show a puzzle either.")
	}
	if p.Tools+p.ClaimedCrawlers > 0 {
		p.Notes = append(p.Notes, "Clients that cannot solve a puzzle keep only the challenge's small allowance of requests, and get 429 beyond it.")
	}
	return p, nil
}

func (d *Daemon) audience(ctx context.Context, query *pipeline.AudienceQuery) (audience pipeline.Audience, err error) {
	switch {
	case d.snapshot.Load() == nil:
		return audience, errStarting
	case d.worker == nil:
		err = d.onCore(ctx, func(core *pipeline.Core) { audience = core.Audience(query) })
		return audience, err
	}
	ctx, cancel := context.WithTimeout(ctx, judgeWait)
	defer cancel()
	if audience, err = d.worker.Audience(ctx, query); err != nil {
		err = admin.Errorf(http.StatusServiceUnavailable, "not all of the fleet's shares have said what they saw: %v", err)
	}
	return audience, err
}

// Budget implements [admin.Levers].
func (d *Daemon) Budget(ctx context.Context, order admin.CheckedBudget) (admin.BudgetReceipt, error) {
	answer, err := d.askOrder(ctx, "budget", &question{Lever: &lever{Order: orderOf(order.Terms), Budget: &order.Bans}})
	return admin.BudgetReceipt{Sites: answer.Budgets}, err
}

// Undo implements [admin.Levers]. It goes a part at a time, so that events and the disk keep up.
func (d *Daemon) Undo(ctx context.Context, given admin.UndoOrder, dryRun bool) (receipt admin.UndoReceipt, err error) {
	order, err := given.Check(d.now().UTC(), dryRun)
	if err != nil {
		return receipt, err
	}
	var unsaved error
	for began, more := time.Now(), true; more; more = receipt.Unfinished && time.Since(began) < undoTime {
		undo := &actions.Undo{Order: orderOf(order.Terms), Since: order.Since, Rule: order.Rule}
		q := &question{Lever: &lever{Undo: undo}}
		if dryRun {
			q = &question{PlanUndo: undo}
		}
		answer, err := d.askOrder(ctx, "undo", q)
		switch {
		case answer.Unsaved != "":
			// The other parts must not wait for storage.
			unsaved = err
		case !dryRun && admin.StatusOf(err) == http.StatusServiceUnavailable:
			return receipt, admin.Errorf(http.StatusServiceUnavailable, "%v; a large undo goes in parts, so repeat it since %s", err, order.Since.Format(time.RFC3339))
		case err != nil:
			return receipt, err
		}
		receipt.Add(answer.Undone)
	}
	if unsaved != nil && !receipt.Unfinished {
		return receipt, unsaved
	}
	receipt.Since, receipt.DryRun, receipt.Enforcers = order.Since.Truncate(time.Second), dryRun, []admin.Enforcer{}
	if !dryRun && !receipt.Unfinished {
		var applied admin.Receipt
		d.syncKernel(ctx)
		d.confirm(ctx, &applied)
		receipt.Enforcers, receipt.Notes = applied.Enforcers, applied.Notes
	}
	return receipt, nil
}

// Waiting implements [admin.Levers].
func (d *Daemon) Waiting(ctx context.Context) (admin.Listing, error) {
	answer, err := d.ask(ctx, &question{Waiting: true})
	return answer.Related, err
}

func (l *warningList) addWaiting(count uint64) {
	if count > 0 {
		l.add("waiting", "bans (%d) wait for a person, and their subjects are only challenged; list them with levee confirm", count)
	}
}

func (edge) Challenge(context.Context, admin.CheckedChallenge) (admin.Receipt, error) {
	return admin.Receipt{}, errNoJudge
}

func (edge) PreviewChallenge(context.Context, admin.CheckedChallenge) (admin.ChallengePreview, error) {
	return admin.ChallengePreview{}, errNoJudge
}

func (edge) Budget(context.Context, admin.CheckedBudget) (admin.BudgetReceipt, error) {
	return admin.BudgetReceipt{}, errNoJudge
}

func (edge) Undo(context.Context, admin.UndoOrder, bool) (admin.UndoReceipt, error) {
	return admin.UndoReceipt{}, errNoJudge
}

func (edge) Waiting(context.Context) (admin.Listing, error) { return admin.Listing{}, errNoJudge }

func (edge) Labels(context.Context, admin.LabelQuery) ([]schemas.AuditRecord, error) {
	return nil, errNoJudge
}
