package enforcer

import (
	"net/http"

	"github.com/levee/levee/enforcer/internal/challenge"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/schemas"
)

// ownPrefix begins the URLs that the gate answers itself.
const ownPrefix = "/.levee/"

// answersPerMinute bounds what one address can make the gate ask of Redis and of a CAPTCHA provider.
// It leaves room for a crowd behind one address.
const answersPerMinute = 1200

// serveOwn takes the answers to puzzles. Only a solution is an event, since a failed answer is no offence.
func (g *Gate) serveOwn(w http.ResponseWriter, r *http.Request, p *policy, a *arrival, note bool) {
	defer g.failOpen()
	if !challenge.Handles(r.URL.Path) {
		http.NotFound(w, r)
		return
	}
	var q request
	g.describe(&q, p, a)
	e, v := &q.event, verdict{outcome: schemas.GateAllowed}
	if g.charge(&q, nil, &v, []limit.Check{rated(g.keys.answers.Address(e.Client), answersPerMinute, false)}); v.refuses() {
		g.counters.count(v.outcome)
		g.refuse(w, &q, &v)
		e.Gate, e.Refused = v.outcome, true
		g.traceCheck(&q, &v)
		return
	}
	result := p.challenger.Answer(w, r, e.Client, q.now)
	if result.Trouble != nil {
		g.warn(challengeTrouble, "error", result.Trouble)
	}
	if result.Refused != nil {
		g.counters.badAnswers.Add(1)
	}
	if !result.Solved {
		return
	}
	g.meetDevice(&q, result.Pass)
	if q.site.name != result.Site {
		// The gateway has not kept the host. A site's name leads to the site too.
		e.Site = result.Site
	}
	e.Gate, e.Pass, e.Decision, e.Status, e.Refused, e.Note = schemas.GateSolved, result.Pass, result.Decision, result.Status, true, note
	// The query is a ticket.
	e.Query = ""
	g.emit(&q, true)
}
