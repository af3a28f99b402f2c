package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// Levers are a [Backend]'s answers to a bad night. An edge has only Pause.
type Levers interface {
	// Pause carries out an order to pause or to resume. It waits for no core, and only briefly for Redis.
	Pause(ctx context.Context, order CheckedPause) (PauseReceipt, error)
	Challenge(ctx context.Context, order CheckedChallenge) (Receipt, error)
	PreviewChallenge(ctx context.Context, order CheckedChallenge) (ChallengePreview, error)
	Budget(ctx context.Context, order CheckedBudget) (BudgetReceipt, error)
	Undo(ctx context.Context, order UndoOrder, dryRun bool) (UndoReceipt, error)
	// Waiting gives the challenges that stand in for a ban until a person confirms it, oldest first.
	Waiting(ctx context.Context) (Listing, error)
	// Labels gives the newest first.
	Labels(ctx context.Context, query LabelQuery) ([]schemas.AuditRecord, error)
}

// PauseReceipt says how far an order to pause or to resume has come.
type PauseReceipt struct {
	// Pause is the order that now holds.
	Pause control.Pause `json:"pause"`
	// Applied are the enforcers that have it, this host's first. Unreached are the others that levee knows of.
	Applied   []Enforcer `json:"applied"`
	Unreached []Enforcer `json:"unreached"`
	// Problems are sentences on what did not work and what to do about it. Without any, the order holds everywhere.
	Problems []string `json:"problems,omitempty"`
	// FailedHere says that one of them is about this very host.
	FailedHere bool     `json:"failed_here,omitempty"`
	Notes      []string `json:"notes,omitempty"`
}

// ChallengePreview says whom a challenge on a route would have met in the last few minutes.
// Its counts are of requests. On a busy site they are estimates from a sample.
type ChallengePreview struct {
	Site   string         `json:"site"`
	Traits schemas.Traits `json:"traits"`
	// Seconds is the time that the counts cover.
	Seconds float64 `json:"seconds"`
	pipeline.Audience
	// PerMinute is the rate of the requests that would be challenged, and Share their part of all the site's, from 0 to 1.
	PerMinute float64  `json:"per_minute"`
	Share     float64  `json:"share"`
	Notes     []string `json:"notes,omitempty"`
}

// BudgetReceipt gives the budgets of the sites that an order was for.
type BudgetReceipt struct {
	Sites []SiteBudget `json:"sites"`
}

// SiteBudget is a site's automatic bans for an hour.
type SiteBudget struct {
	Site     string `json:"site"`
	Bans     int    `json:"bans"`
	BansLeft int    `json:"bans_left"`
	// Until is when a raise ends. It is zero if Bans is the config's.
	Until time.Time `json:"until,omitzero"`
}

// UndoReceipt says what an undo did, or would do.
type UndoReceipt struct {
	Since  time.Time `json:"since"`
	DryRun bool      `json:"dry_run,omitempty"`
	// Lifted are the decisions in force that it ended, and ByRule counts them.
	Lifted Listing        `json:"lifted"`
	ByRule map[string]int `json:"by_rule"`
	// Subjects counts those that lost a decision or a strike, once for each site.
	Subjects int `json:"subjects"`
	Strikes  int `json:"strikes"`
	// Unfinished says that the time for an answer ran out, so the order must be given again. [Client.Undo] does that.
	Unfinished bool       `json:"unfinished,omitempty"`
	Enforcers  []Enforcer `json:"enforcers"`
	Notes      []string   `json:"notes,omitempty"`
}

// MaxListed is the most decisions in a [Listing].
const MaxListed = 100

// Add takes in a further part of the same undo.
func (r *UndoReceipt) Add(part *UndoReceipt) {
	if r.ByRule == nil {
		r.ByRule, r.Lifted.First = map[string]int{}, []schemas.Decision{}
	}
	for rule, count := range part.ByRule {
		r.ByRule[rule] += count
	}
	r.Lifted.First = append(r.Lifted.First, part.Lifted.First[:min(len(part.Lifted.First), MaxListed-len(r.Lifted.First))]...)
	r.Lifted.Total, r.Subjects, r.Strikes = r.Lifted.Total+part.Lifted.Total, r.Subjects+part.Subjects, r.Strikes+part.Strikes
	r.Since, r.DryRun, r.Unfinished, r.Enforcers, r.Notes = part.Since, part.DryRun, part.Unfinished, part.Enforcers, part.Notes
}

// Members says what an order on a campaign did to its members, or what a confirmation did to its one subject.
type Members struct {
	// Made are the bans or the allows.
	Made Listing `json:"made"`
	// LeftOut counts, by the guard's name, those that got none. FirstLeftOut names some of them.
	LeftOut      map[string]int     `json:"left_out,omitempty"`
	FirstLeftOut []pipeline.LeftOut `json:"first_left_out,omitempty"`
}

func leverRoutes(b Levers) []route {
	pause := func(name, summary string, paused bool) route {
		return post(name, summary, func(ctx context.Context, by access.Operator, given PauseOrder) (PauseReceipt, error) {
			given.Author = by.Author(given.Author)
			checked, err := given.Check(paused)
			if err != nil {
				return PauseReceipt{}, err
			}
			return b.Pause(ctx, checked)
		}, func(_ PauseOrder, receipt PauseReceipt) string { return DescribePause(&receipt.Pause) })
	}
	site := param{"site", "A site's name. By default all sites."}
	return append(previewRoutes(b, site),
		pause("pause", "Stop all enforcement, at once and everywhere.", true),
		pause("resume", "End a pause.", false),
		post("challenge", "Challenge the requests for a route for a while.", func(ctx context.Context, by access.Operator, given ChallengeOrder) (Receipt, error) {
			given.Author = by.Author(given.Author)
			checked, err := given.Check()
			if err != nil {
				return Receipt{}, err
			}
			return b.Challenge(ctx, checked)
		}, func(_ ChallengeOrder, receipt Receipt) string { return receipt.changes() }),
		post("budget", "Raise the ban budget for a while.", func(ctx context.Context, by access.Operator, given BudgetOrder) (BudgetReceipt, error) {
			given.Author = by.Author(given.Author)
			checked, err := given.Check()
			if err != nil {
				return BudgetReceipt{}, err
			}
			return b.Budget(ctx, checked)
		}, func(_ BudgetOrder, receipt BudgetReceipt) string { return receipt.changes() }),
		post("undo", "Lift the decisions made since a time, and take back their strikes.", func(ctx context.Context, by access.Operator, given UndoOrder) (UndoReceipt, error) {
			given.Author = by.Author(given.Author)
			return b.Undo(ctx, given, false)
		}, func(_ UndoOrder, r UndoReceipt) string {
			return fmt.Sprintf("Lifted %s and took back %s, all since %s.",
				english.Plural(r.Lifted.Total, "decision", ""), english.Plural(r.Strikes, "strike", ""), r.Since.Format(time.RFC3339))
		}),
		get("waiting", "List the bans that wait for a person, oldest first.", func(ctx context.Context, _ url.Values) (Listing, error) { return b.Waiting(ctx) }),
		get("labels", "List people's pardons and confirmations, newest first.", func(ctx context.Context, query url.Values) ([]schemas.AuditRecord, error) {
			limit, err := optional(query, "limit", strconv.Atoi)
			if err != nil {
				return nil, err
			}
			return b.Labels(ctx, LabelQuery{Since: query.Get("since"), Site: query.Get("site"), Limit: limit})
		}, param{"since", sinceHelp}, site, param{"limit", "At most 10,000. By default 100."}),
	)
}

const sinceHelp = "A time such as 2030-03-14T03:10:00Z, a time of day in UTC such as 03:10, or an age such as 20m."

func previewRoutes(b Levers, site param) []route {
	return []route{
		get("challenge/preview", "Tell whom a challenge on a route would meet.", func(ctx context.Context, query url.Values) (ChallengePreview, error) {
			everyone, err := optional(query, "everyone", strconv.ParseBool)
			if err != nil {
				return ChallengePreview{}, err
			}
			checked, err := ChallengeOrder{Route: query.Get("route"), Method: query.Get("method"), Site: query.Get("site"), Everyone: everyone}.checkReach()
			if err != nil {
				return ChallengePreview{}, err
			}
			return b.PreviewChallenge(ctx, checked)
		}, param{"route", "A pattern such as /login or /shop/**."}, param{"method", "By default all methods."}, site,
			param{"everyone", "With true, established visitors are not spared."}),
		get("undo/preview", "Tell what an undo would do.", func(ctx context.Context, query url.Values) (UndoReceipt, error) {
			return b.Undo(ctx, UndoOrder{Since: query.Get("since"), Site: query.Get("site"), Rule: query.Get("rule")}, true)
		}, param{"since", sinceHelp}, site, param{"rule", "A rule or a detector. By default all."}),
	}
}

// optional gives the zero value for a parameter that is absent.
func optional[T any](query url.Values, name string, parse func(string) (T, error)) (value T, err error) {
	if text := query.Get(name); text != "" {
		if value, err = parse(text); err != nil {
			return value, Errorf(http.StatusBadRequest, "%s cannot be %.40q", name, text)
		}
	}
	return value, nil
}

// DescribePause says what an order does, without who gave it or why.
func DescribePause(p *control.Pause) string {
	switch {
	case !p.Paused:
		return "Resumed enforcement."
	case p.Until.IsZero():
		return "Paused all enforcement until levee resume."
	}
	return "Paused all enforcement until " + p.Until.UTC().Format(time.RFC3339) + "."
}

func (r *BudgetReceipt) changes() string {
	first := r.Sites[0]
	where := "site " + first.Site
	if len(r.Sites) > 1 {
		where = "all sites"
	}
	if first.Until.IsZero() {
		return fmt.Sprintf("Set the ban budget of %s back to %d.", where, first.Bans)
	}
	return fmt.Sprintf("Raised the ban budget of %s to %d, until %s.", where, first.Bans, first.Until.UTC().Format(time.RFC3339))
}

// Pause stops all enforcement.
func (c *Client) Pause(ctx context.Context, order PauseOrder) (PauseReceipt, error) {
	return submit[PauseReceipt](ctx, c, "pause", order)
}

// Resume ends a pause.
func (c *Client) Resume(ctx context.Context, order PauseOrder) (PauseReceipt, error) {
	return submit[PauseReceipt](ctx, c, "resume", order)
}

// Challenge challenges a route. To end that early, unban the id of the receipt's decision.
func (c *Client) Challenge(ctx context.Context, order ChallengeOrder) (Receipt, error) {
	return submit[Receipt](ctx, c, "challenge", order)
}

// PreviewChallenge tells whom the order would meet, and changes nothing.
func (c *Client) PreviewChallenge(ctx context.Context, order ChallengeOrder) (ChallengePreview, error) {
	query := url.Values{"route": {order.Route}, "method": {order.Method}, "site": {order.Site}, "everyone": {strconv.FormatBool(order.Everyone)}}
	return call[ChallengePreview](ctx, c, http.MethodGet, "challenge/preview", query, nil)
}

// Budget raises the ban budget, or sets it back.
func (c *Client) Budget(ctx context.Context, order BudgetOrder) (BudgetReceipt, error) {
	return submit[BudgetReceipt](ctx, c, "budget", order)
}

// Undo lifts the decisions made since a time, in as many calls as that takes.
func (c *Client) Undo(ctx context.Context, order UndoOrder) (receipt UndoReceipt, err error) {
	for more := true; more; more = receipt.Unfinished {
		part, err := submit[UndoReceipt](ctx, c, "undo", order)
		if err != nil {
			return receipt, err
		}
		receipt.Add(&part)
		order.Since = part.Since.Format(time.RFC3339Nano)
	}
	return receipt, nil
}

// PreviewUndo tells what the order would do, and changes nothing.
func (c *Client) PreviewUndo(ctx context.Context, order UndoOrder) (UndoReceipt, error) {
	return call[UndoReceipt](ctx, c, http.MethodGet, "undo/preview", url.Values{"since": {order.Since}, "site": {order.Site}, "rule": {order.Rule}}, nil)
}

// Waiting lists the bans that wait for a person. To confirm one, give an order with the verb [Confirm].
func (c *Client) Waiting(ctx context.Context) (Listing, error) {
	return call[Listing](ctx, c, http.MethodGet, "waiting", nil, nil)
}

// Labels lists people's pardons and confirmations, newest first.
func (c *Client) Labels(ctx context.Context, query LabelQuery) ([]schemas.AuditRecord, error) {
	values := url.Values{"since": {query.Since}, "site": {query.Site}, "limit": {strconv.Itoa(query.Limit)}}
	return call[[]schemas.AuditRecord](ctx, c, http.MethodGet, "labels", values, nil)
}
