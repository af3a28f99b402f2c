package console

import (
	"context"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/chart"
)

// listTime keeps a stalled core or audit from holding up the page with the pause on it.
const listTime = 2 * time.Second

// leversPage has a preview where the URL asks for one. Only a preview holds the form that gives its order.
type leversPage struct {
	*frame
	Challenge                     *admin.ChallengePreview
	Undo                          *admin.UndoReceipt
	ChallengeProblem, UndoProblem string
	// Routes are those that are challenged now.
	Routes []admin.Suspect
}

func loadLevers(v *visit, f *frame) (any, error) {
	p, ctx := &leversPage{frame: f}, v.r.Context()
	if !f.Status.Edge {
		brief, cancel := context.WithTimeout(ctx, listTime)
		defer cancel()
		held, err := v.api.Queue(brief, admin.QueueQuery{Rule: actions.RuleChallenge, State: admin.InForce})
		f.lacks("The routes that are challenged now", err)
		p.Routes = held.Suspects
	}
	if f.Get("route") != "" {
		if preview, err := v.api.PreviewChallenge(ctx, challengeOrder(f.Get)); err != nil {
			p.ChallengeProblem = err.Error()
		} else {
			p.Challenge = &preview
		}
	}
	if f.Get("since") != "" {
		if preview, err := v.api.PreviewUndo(ctx, undoOrder(f.Get)); err != nil {
			p.UndoProblem = err.Error()
		} else {
			p.Undo = &preview
		}
	}
	return p, nil
}

func challengeOrder(get func(string) string) admin.ChallengeOrder {
	return admin.ChallengeOrder{Route: get("route"), Method: get("method"), Site: get("site"), Everyone: get("everyone") != ""}
}

func undoOrder(get func(string) string) admin.UndoOrder {
	return admin.UndoOrder{Since: get("since"), Site: get("site"), Rule: get("rule")}
}

// Audience draws whom the challenge would meet, and whom it would spare.
func (p *leversPage) Audience() template.HTML {
	a := &p.Challenge.Audience
	return chart.Bars(slices.DeleteFunc([]chart.Bar{
		{Name: "Challenged browsers, or bots that pose as them", Value: float64(a.Browsers), Tone: chart.Challenge},
		{Name: "Challenged tools and apps, which cannot", Value: float64(a.Tools), Tone: chart.Ban},
		{Name: "Challenged unverified crawlers", Value: float64(a.ClaimedCrawlers), Tone: chart.Ban},
		{Name: "Spared established visitors", Value: float64(a.SparedVisitors), Tone: chart.Good},
		{Name: "Spared verified crawlers", Value: float64(a.SparedCrawlers), Tone: chart.Good},
		{Name: "Spared by the allowlist", Value: float64(a.SparedAllowed), Tone: chart.Good},
	}, func(bar chart.Bar) bool { return bar.Value == 0 }))
}

// Window is the time that the preview looked at.
func (p *leversPage) Window() string {
	return coarse(time.Duration(p.Challenge.Seconds * float64(time.Second)))
}

// UndoneRules draws the decisions that an undo would lift.
func (p *leversPage) UndoneRules() template.HTML {
	var bars []chart.Bar
	for _, rule := range slices.Sorted(maps.Keys(p.Undo.ByRule)) {
		bars = append(bars, chart.Bar{Name: rule, Value: float64(p.Undo.ByRule[rule])})
	}
	return chart.Bars(bars)
}

// UndoSince is the dry run's own time, so that an age such as 20m does not move on while the operator reads.
func (p *leversPage) UndoSince() string { return p.Undo.Since.Format(time.RFC3339Nano) }

func pause(v *visit) (receipt, error) {
	done, err := v.api.Pause(v.r.Context(), admin.PauseOrder{For: v.field("for"), Reason: v.field("reason")})
	return pauseReceipt(&done), err
}

func resume(v *visit) (receipt, error) {
	done, err := v.api.Resume(v.r.Context(), admin.PauseOrder{})
	return pauseReceipt(&done), err
}

func pauseReceipt(done *admin.PauseReceipt) receipt {
	r := receipt{Tone: chart.Good, Title: "Resumed enforcement", Notes: slices.Concat(done.Problems, done.Notes)}
	if done.Pause.Paused {
		r.Title = "Paused all enforcement"
	}
	for _, enforcer := range done.Applied {
		enforcer.State = admin.Current
		r.Enforcers = append(r.Enforcers, enforcer)
	}
	for _, enforcer := range done.Unreached {
		enforcer.State = "not reached"
		r.Enforcers = append(r.Enforcers, enforcer)
	}
	if len(done.Problems)+len(done.Unreached) > 0 {
		r.Tone, r.Title = chart.Challenge, r.Title+", but perhaps not everywhere"
	}
	return r
}

func challengeRoute(v *visit) (receipt, error) {
	order := challengeOrder(v.field)
	order.For, order.Reason = v.field("for"), v.field("reason")
	done, err := v.api.Challenge(v.r.Context(), order)
	r := orderReceipt("Challenging "+strings.TrimSpace(order.Method+" "+order.Route), &done)
	r.next = "/levers"
	return r, err
}

func raiseBudget(v *visit) (receipt, error) {
	order, title := admin.BudgetOrder{Site: v.field("site"), Reset: v.field("reset") != ""}, "Set the ban budget back"
	if !order.Reset {
		var err error
		if order.Bans, err = strconv.Atoi(strings.TrimSpace(v.field("bans"))); err != nil {
			return receipt{}, admin.Errorf(http.StatusBadRequest, "%.40q is not a number of bans", v.field("bans"))
		}
		order.For, order.Reason, title = v.field("for"), v.field("reason"), "Raised the ban budget"
	}
	done, err := v.api.Budget(v.r.Context(), order)
	r := receipt{Tone: chart.Good, Title: title}
	for _, site := range done.Sites {
		text := fmt.Sprintf("Site %s may make %s an hour, and has %s left", site.Site, count(site.Bans, "ban"), number(site.BansLeft))
		if !site.Until.IsZero() {
			text += ". That holds until " + moment(site.Until)
		}
		r.Notes = append(r.Notes, text)
	}
	return r, err
}

func undo(v *visit) (receipt, error) {
	order := undoOrder(v.field)
	order.Reason = v.field("reason")
	done, err := v.api.Undo(v.r.Context(), order)
	r := receipt{Tone: chart.Good, Title: "Undid everything since " + stamp(done.Since) + " UTC", next: "/levers"}
	if order.Rule+order.Site != "" {
		r.Title = "Undid the chosen decisions since " + stamp(done.Since) + " UTC"
	}
	r.Notes = append([]string{fmt.Sprintf("Lifted %s and took back %s.", count(done.Lifted.Total, "decision"), count(done.Strikes, "strike"))}, done.Notes...)
	r.reached(done.Enforcers, false)
	return r, err
}
