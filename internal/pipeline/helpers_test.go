package pipeline

import (
	"net/netip"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

// trial is a core with a record of all that it has said.
type trial struct {
	*Core
	hits     []sim.Hit
	verdicts []schemas.Action
	entries  []actions.Entry
	alerts   []string
}

func enforcing(changes ...func(*config.Config)) *config.Config {
	settings := config.Default()
	settings.Enforce = "ban"
	for _, change := range changes {
		change(&settings)
	}
	return &settings
}

func newTrial(changes ...func(*config.Config)) *trial {
	return &trial{Core: NewCore(enforcing(changes...), Options{})}
}

func world(seed uint64, parts ...func(*sim.World)) *sim.World {
	w := sim.New(seed)
	for _, part := range parts {
		part(w)
	}
	return w
}

func replay(w *sim.World, changes ...func(*config.Config)) *trial {
	return newTrial(changes...).feed(w.Hits()).finish()
}

func (tr *trial) feed(hits []sim.Hit) *trial {
	for i := range hits {
		tr.hits, tr.verdicts = append(tr.hits, hits[i]), append(tr.verdicts, tr.Process(&hits[i].Event))
	}
	return tr.collect()
}

func (tr *trial) finish() *trial {
	tr.Flush()
	return tr.collect()
}

func (tr *trial) collect() *trial {
	outcome := tr.Take()
	tr.entries, tr.alerts = append(tr.entries, outcome.Entries...), append(tr.alerts, outcome.Alerts...)
	return tr
}

// hardest gives the hardest verdict among the requests that pass a test, and fails if there are none.
func (tr *trial) hardest(t *testing.T, among func(*sim.Hit) bool) (hardest schemas.Action) {
	t.Helper()
	found := false
	for i := range tr.hits {
		if among(&tr.hits[i]) {
			found, hardest = true, max(hardest, tr.verdicts[i])
		}
	}
	if !found {
		t.Fatal("no request passes the test")
	}
	return hardest
}

// expect checks the hardest verdict among some requests against a range.
func (tr *trial) expect(t *testing.T, who string, among func(*sim.Hit) bool, least, most schemas.Action) {
	t.Helper()
	if got := tr.hardest(t, among); got < least || got > most {
		t.Errorf("%s met %s at the hardest, want %s to %s", who, got, least, most)
		for _, d := range tr.decisions()[:min(len(tr.decisions()), 5)] {
			t.Log(d.Start.Format(time.TimeOnly), d.Subject, d.Action, d.Rule, d.Guard, d.Summary)
		}
	}
}

func abusive(h *sim.Hit) bool { return h.Abusive }
func honest(h *sim.Hit) bool  { return !h.Abusive }

func from(address string) func(*sim.Hit) bool {
	addr := netip.MustParseAddr(address)
	return func(h *sim.Hit) bool { return h.Client == addr }
}

// stopped gives the share of abusive requests that met a challenge or a ban.
func (tr *trial) stopped() float64 {
	var all, stopped float64
	for i := range tr.hits {
		if tr.hits[i].Abusive {
			all++
			if tr.verdicts[i] >= schemas.Challenge {
				stopped++
			}
		}
	}
	return stopped / all
}

func (tr *trial) ofKind(kind schemas.AuditKind) (decisions []schemas.Decision) {
	for _, entry := range tr.entries {
		if entry.Kind == kind {
			decisions = append(decisions, entry.Decision)
		}
	}
	return decisions
}

func (tr *trial) decisions() []schemas.Decision { return tr.ofKind(schemas.AuditDecision) }

// InForce gives the decisions that have not ended, in no fixed order.
func (tr *trial) InForce(now time.Time) (decisions []*schemas.Decision) {
	for d := range tr.Held() {
		if d.Expires.After(now) {
			decisions = append(decisions, d)
		}
	}
	return decisions
}

func subject(text string) schemas.Subject {
	parsed, err := schemas.ParseSubject(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

func second(w *sim.World, at float64) time.Time {
	return w.Start.Add(time.Duration(at * float64(time.Second)))
}

// splitAt divides hits at a time.
func splitAt(hits []sim.Hit, at time.Time) (before, after []sim.Hit) {
	for i := range hits {
		if !hits[i].Time.Before(at) {
			return hits[:i], hits[i:]
		}
	}
	return hits, nil
}

// scan has a client ask for names that do not exist, one a second.
func scan(w *sim.World, c sim.Client, start float64, count int) {
	for i := range count {
		c.Send(start+float64(i), sim.Request{Target: "/" + w.Word() + ".php", Status: 404, Bytes: 153})
	}
}

var failedLogin = sim.Request{Method: "POST", Target: "/login", Status: 401, Bytes: 61}
