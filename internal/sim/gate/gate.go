// Package gate models levee's gate for simulations. The real one draws random ids, asks for real work and reports from
// another goroutine, so its runs cannot be repeated. This one shares its table of decisions, and a test holds its verdicts to the real ones.
package gate

import (
	"fmt"
	"net/http"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// refusalBytes is about the size of the gate's own pages.
const refusalBytes = 2000

// Gate judges the requests of one site, in event time.
type Gate struct {
	// Meters may be replaced before the first request.
	Meters Meters

	table      *match.Table
	exemptions *match.Exemptions
	lifetime   time.Duration
	passes     map[string]pass
	solved     int
	swept      time.Time
}

type pass struct {
	id     string
	earned time.Time
}

// New makes a gate for the default site. The secret is that of the core's pages of visitors.
func New(settings *config.Config, exemptions *match.Exemptions, secret []byte) *Gate {
	g := &Gate{
		Meters: newBuckets(settings.Gate.Challenge), table: match.NewTable(2 * settings.Limits.MaxDecisions), exemptions: exemptions,
		lifetime: settings.Gate.Challenge.PassLifetime, passes: map[string]pass{},
	}
	g.table.Visitors.Accept(secret)
	return g
}

// Apply takes the core's changes.
func (g *Gate) Apply(change store.Change) error {
	for _, page := range change.Visitors {
		if err := g.table.Visitors.PutPage(page); err != nil {
			return fmt.Errorf("the gate's visitors: %w", err)
		}
	}
	for i := range change.Put {
		g.table.Put(&change.Put[i])
	}
	for _, id := range change.Lift {
		g.table.Remove(id)
	}
	return nil
}

// Headers is what the real gate reads from a request's headers.
type Headers struct {
	// Jar names the cookie jar that would hold a pass.
	Jar string
	// Navigation is a browser's top-level GET of a page, which alone is given a puzzle.
	Navigation bool
	// Induced is a request that another site's page may have caused.
	Induced bool
}

// Judge turns a request into the gate's event of it, and gives the rule that it met, or nil.
func (g *Gate) Judge(e *schemas.Event, h Headers) *match.Rule {
	if e.Time.Sub(g.swept) >= time.Minute {
		g.swept = e.Time
		g.table.Sweep(e.Time)
	}
	request := match.Request{Event: e, Site: config.DefaultSite, At: e.Time}
	ruling := g.table.Match(&request, g.exemptions)
	if e.Gate, e.Deliberate = schemas.GateAllowed, !h.Induced; ruling.Exempt {
		return nil
	}
	if ruling.Rule != nil {
		e.Decision = ruling.Rule.ID
	}
	if p, ok := g.passes[h.Jar]; ok && e.Time.Sub(p.earned) < g.lifetime && !ruling.Voids(p.earned) && !g.table.Revoked(request.Site, p.id, e.Time) {
		e.Pass = p.id
	}
	switch action := ruling.Action(); {
	case action == schemas.Ban:
		refuse(e, schemas.GateBanned, http.StatusForbidden)
	case action == schemas.Challenge && e.Pass != "" && g.Meters.Pass(e):
		e.Gate = schemas.GatePassed
	case action == schemas.Challenge && h.Navigation:
		refuse(e, schemas.GateChallenged, http.StatusForbidden)
	case action == schemas.Challenge:
		if !g.Meters.Allowance(&request, ruling.Rule) {
			refuse(e, schemas.GateThrottled, http.StatusTooManyRequests)
		}
		ruling.Limit = nil
	}
	if !e.Refused && !g.Meters.Quota(&request, ruling.Limit) {
		refuse(e, schemas.GateOverQuota, http.StatusTooManyRequests)
	}
	return ruling.Rule
}

func refuse(e *schemas.Event, outcome schemas.GateOutcome, status int) {
	e.Gate, e.Status, e.Refused, e.ResponseBytes = outcome, status, true, refusalBytes
	if e.HasDuration {
		e.Duration = 0
	}
}

// Solve puts a pass in a jar, and gives the event of the answer to the puzzle of a refused request.
func (g *Gate) Solve(refused schemas.Event, jar string, at time.Time) schemas.Event {
	g.solved++
	// Where stamps are whole seconds, the pass must still be younger than the decision that asked for it.
	p := pass{fmt.Sprint("p", g.solved), refused.Time.Add(time.Millisecond)}
	g.passes[jar] = p
	e := refused
	e.Time, e.Method, e.MessageType, e.Path, e.Query, e.Pass = at, http.MethodPost, "", "/.levee/challenge/verify", "", p.id
	refuse(&e, schemas.GateSolved, http.StatusSeeOther)
	return e
}
