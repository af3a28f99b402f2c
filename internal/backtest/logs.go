package backtest

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/gateconfig"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/schemas"
)

// maxClients bounds the clients that are told apart, at about 400 bytes each.
const maxClients = 500_000

// fate is what one request met under one config.
type fate struct {
	step  Step
	cause Cause
	// suspect says that the detectors would challenge or ban it, enforced or not.
	suspect bool
	quota   string
}

// account is a client that either config hits, or that has a label.
type account struct {
	label   labelset.Label
	hardest [2]Step
	// worse and better count the requests that fare so under the candidate, and keep the hardest fate among them.
	worse, better difference
	// suspect says that either config ever challenged or banned it.
	suspect bool
	// refusals are those of each quota that only the candidate makes.
	refusals map[string]*Quota
}

type difference struct {
	requests int64
	hardest  fate
}

func (d *difference) add(f *fate) {
	if d.requests++; f.step > d.hardest.step {
		d.hardest = *f
	}
}

// side is one config's gate.
type side struct {
	settings config.Config
	gate     *enforcer.Gate
	reasons  map[string]string
}

// comparison is the sink of the current config's replay, and runs the candidate's core beside it.
// Each of its pairs has the current config first.
type comparison struct {
	*Options
	result    *Result
	sides     [2]side
	candidate *pipeline.Core
	accounts  map[schemas.Subject]*account
	steps     [2][Banned + 1]int64
	untold    int64
}

// FromLogs runs both configs over one parse of the logs, each with the gate's own quotas.
func FromLogs(ctx context.Context, o *Options, job replay.Job) (result *Result, read replay.Result, err error) {
	c := &comparison{Options: o, result: newResult(o), accounts: map[schemas.Subject]*account{}}
	for i, settings := range o.enforced(c.result) {
		if c.sides[i], err = newSide(settings); err != nil {
			return nil, read, err
		}
		defer c.sides[i].gate.Close()
	}
	if c.candidate, err = replay.NewCore(o.Candidate, job.Options); err != nil {
		return nil, read, err
	}
	if read, err = replay.Run(ctx, job, c); err != nil {
		return nil, read, err
	}
	if c.result.Requests == 0 {
		return nil, read, ErrNoTraffic
	}
	c.finish()
	return c.result, read, nil
}

func newSide(settings config.Config) (s side, err error) {
	exemptions, err := replay.Exemptions(&settings)
	if err != nil {
		return s, err
	}
	host := gateconfig.Host{IsCrawler: exemptions.IsCrawler}
	// Identities come from the log, and a backtest needs none of the gate's secrets.
	gate := &settings.Gate
	gate.Identity.JWT, gate.Secret, gate.RetiredSecrets = config.JWT{}, config.Secret{}, nil
	gate.Challenge.Captcha = config.Default().Gate.Challenge.Captcha
	s.settings, s.reasons = settings, map[string]string{}
	for i := range settings.Gate.Quotas {
		s.reasons[settings.Gate.Quotas[i].Name] = describeQuota(&settings.Gate.Quotas[i])
	}
	s.gate, err = gateconfig.New(&settings, host, enforcer.Options{Secret: []byte("levee backtest's own"), Logger: slog.New(slog.DiscardHandler)})
	return s, err
}

func describeQuota(q *config.Quota) string {
	who := "for each " + strings.Join(q.By, " and ")
	switch {
	case len(q.By) == 0:
		who = "for each address"
	case slices.Equal(q.By, []string{"site"}):
		who = "for all clients together"
	}
	if len(q.Hourly.Limit) > 0 {
		return fmt.Sprintf("Over that hour's limit in %s %s.", config.FormatDuration(q.Per), who)
	}
	return fmt.Sprintf("Over the quota of %.10g in %s %s.", q.Limit, config.FormatDuration(q.Per), who)
}

func (c *comparison) Request(e *schemas.Event, _ int64, _ schemas.Action, cause *schemas.Decision) {
	c.candidate.Process(e)
	causes := [2]*schemas.Decision{cause, c.candidate.LastDecision()}
	if c.candidate.Pending() {
		c.candidate.Take()
	}
	if e.Note || e.IsReport() {
		return
	}
	counts := c.Window.Contains(e.Time)
	current, candidate := c.meet(0, e, causes[0], counts), c.meet(1, e, causes[1], counts)
	if !counts {
		return
	}
	c.result.Requests++
	c.result.see(e.Time)
	client, label := c.Labels.OfEvent(e)
	if current.step == Allowed && candidate.step == Allowed && label == labelset.None {
		return
	}
	a := c.accounts[client]
	if a == nil {
		if len(c.accounts) >= maxClients {
			// These still count for the quotas, as one client that is nobody's concern.
			c.untold++
			client, label = schemas.Subject{}, labelset.None
		}
		if client.ID = strings.Clone(client.ID); c.accounts[client] == nil {
			c.accounts[client] = &account{label: label}
		}
		a = c.accounts[client]
	}
	a.add(&current, &candidate, e)
}

// meet takes a request through one config's gate. A line that is stamped behind the others arrived after them all the same.
func (c *comparison) meet(index int, e *schemas.Event, cause *schemas.Decision, counts bool) (f fate) {
	s, at, action := &c.sides[index], instant.Later(e.Time, c.candidate.Now()), schemas.Allow
	if cause != nil {
		action = cause.Action
	}
	tried := backstage.Of(s.gate).Rehearse(e, at, action)
	f.step, f.suspect = stepOf(min(action, s.settings.Ceiling(tried.Site))), action >= schemas.Challenge
	switch {
	case tried.RefusedBy != "":
		f.step, f.quota, f.cause = Refused, tried.RefusedBy, Cause{tried.Site, "quota:" + tried.RefusedBy, s.reasons[tried.RefusedBy]}
	case f.step != Allowed:
		f.cause = Cause{tried.Site, cause.Rule, cause.Summary}
	}
	if !counts {
		return f
	}
	if c.steps[index][f.step]++; tried.Alerted {
		c.result.Alerts[index]++
	}
	switch {
	case f.quota == "":
	case index == 0:
		c.result.quota(f.quota).Current++
	default:
		c.result.quota(f.quota).Candidate++
	}
	return f
}

func (a *account) add(current, candidate *fate, e *schemas.Event) {
	a.hardest = [2]Step{max(a.hardest[0], current.step), max(a.hardest[1], candidate.step)}
	a.suspect = a.suspect || current.suspect || candidate.suspect
	if candidate.step < current.step {
		a.better.add(current)
	}
	if candidate.step <= current.step {
		return
	}
	if a.worse.add(candidate); candidate.step == Refused {
		if a.refusals == nil {
			a.refusals = map[string]*Quota{}
		}
		if a.refusals[candidate.quota] == nil {
			a.refusals[candidate.quota] = &Quota{First: e.Time.UTC()}
		}
		a.refusals[candidate.quota].Ordinary++
	}
}

func (*comparison) Outcome(actions.Outcome) {}

func (*comparison) Flush(int64) error { return nil }

func (c *comparison) finish() {
	r := c.result
	r.Exact, r.Steps = true, map[string][2]int64{}
	for step := range Banned + 1 {
		r.Steps[step.String()] = [2]int64{c.steps[0][step], c.steps[1][step]}
	}
	for client, a := range c.accounts {
		if untold := client.Kind == ""; untold || a.label == labelset.Honest || a.label == labelset.None && !a.suspect {
			for name, refused := range a.refusals {
				r.quota(name).addOrdinary(refused.Ordinary, refused.First)
			}
			if untold {
				continue
			}
		}
		if r.agree(a.label, a.hardest[0], a.hardest[1]); a.worse.requests+a.better.requests == 0 {
			continue
		}
		change, what := changeOf(a.hardest[0], a.hardest[1], a.worse.requests, a.better.requests), &a.better
		if change.Worse() {
			what = &a.worse
		}
		r.Clients = append(r.Clients, Client{client.String(), a.label, change, a.hardest[0], a.hardest[1], what.requests, what.hardest.cause})
	}
	if c.untold > 0 {
		r.blindf("The clients beyond the first %d that are hit or labelled are not listed. They made %d requests.", maxClients, c.untold)
	}
	if !reflect.DeepEqual(c.Current.Input, c.Candidate.Input) || !slices.Equal(c.Current.TrustedProxies, c.Candidate.TrustedProxies) {
		r.blindf("The configs differ in input or trusted_proxies, and the logs were read once, as the current one says.")
	}
	r.finish()
}
