// Package eval measures levee against labelled traffic: how much abuse it stopped, how soon, and whom else it hit.
package eval

import (
	"cmp"
	"slices"
	"time"

	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/schemas"
)

const (
	// minGroupRequests is the fewest requests of one kind of which a share says anything.
	minGroupRequests = 200
	// minAbusers is the fewest for which a log counts as a site of its own in the totals.
	minAbusers = 5
)

// Score is how levee did on one log or case. A request is stopped when its verdict is challenge or ban. Shares are in percent.
type Score struct {
	Name string `json:"name"`
	// Simulated is a case, and not a log.
	Simulated bool      `json:"simulated"`
	Start     time.Time `json:"start"`
	Requests  int       `json:"requests"`

	Abusers         int `json:"abusers"`
	AbusiveRequests int `json:"abusive_requests"`
	// StoppedPerAbuser is the mean of each abuser's share, and StoppedPooled the share of all their requests.
	StoppedPerAbuser float64 `json:"stopped_per_abuser"`
	StoppedPooled    float64 `json:"stopped_pooled"`
	// ContainedSeconds counts from the first abusive request. Nil is never.
	ContainedSeconds *int64 `json:"contained_seconds"`

	Honest     Hardest `json:"honest"`
	Unlabelled Hardest `json:"unlabelled"`
	// GroupHarm is the largest share of requests stopped among one kind of honest client, and HarmedKind that kind.
	GroupHarm  float64 `json:"worst_group_harm"`
	HarmedKind string  `json:"worst_group,omitempty"`

	Groups []Group `json:"groups"`
	Rules  []Rule  `json:"rules"`
	// Harmed are the honest clients that met any decision, the hardest hit first.
	Harmed []Harm `json:"harmed"`
	// UnlabelledHit is the same of the clients without a label.
	UnlabelledHit []Harm `json:"unlabelled_hit"`
	// Loop is set where the loop was closed.
	Loop *Loop `json:"closed_loop,omitempty"`

	// progress is the share of the attack stopped in each tenth of its time, or below zero where it sent nothing.
	progress []float64
}

// Hardest counts clients by the hardest verdict that each met.
type Hardest struct {
	Clients    int `json:"clients"`
	Limited    int `json:"limited"`
	Challenged int `json:"challenged"`
	Banned     int `json:"banned"`
}

func (h *Hardest) count(verdict schemas.Action) {
	h.Clients++
	switch verdict {
	case schemas.Limit:
		h.Limited++
	case schemas.Challenge:
		h.Challenged++
	case schemas.Ban:
		h.Banned++
	default:
	}
}

func (h *Hardest) add(other Hardest) {
	*h = Hardest{h.Clients + other.Clients, h.Limited + other.Limited, h.Challenged + other.Challenged, h.Banned + other.Banned}
}

// Group is the clients of one label and kind.
type Group struct {
	Label string `json:"label"`
	Kind  string `json:"kind"`
	Hardest
	Requests int `json:"requests"`
	Stopped  int `json:"stopped"`
}

// isMeasured says whether a group counts for GroupHarm.
func (g Group) isMeasured() bool {
	return g.Label == string(labelset.Honest) && g.Requests >= minGroupRequests
}

// Rule is what one rule did with one step.
type Rule struct {
	Rule      string         `json:"rule"`
	Action    schemas.Action `json:"action"`
	Decisions int            `json:"decisions"`
	// Abusive, Honest and Other count the requests that met its decisions.
	Abusive int `json:"abusive_requests"`
	Honest  int `json:"honest_requests"`
	Other   int `json:"other_requests"`
	// First is its first decision, and FirstHarmful the first that an honest request met.
	First        *schemas.Decision `json:"first_decision,omitempty"`
	FirstHarmful *schemas.Decision `json:"first_harmful_decision,omitempty"`
}

// Harm is an honest or unlabelled client that met a decision. Rule, Subject and At are those of its hardest verdict.
type Harm struct {
	Client   string          `json:"client"`
	Kind     string          `json:"kind"`
	Verdict  schemas.Action  `json:"verdict"`
	Rule     string          `json:"rule"`
	Subject  schemas.Subject `json:"subject"`
	At       time.Time       `json:"at"`
	Requests int             `json:"requests"`
	Stopped  int             `json:"stopped"`
}

// Stopped is the headline share. A log's abusers weigh the same, since one may send half its lines, while a case is one attack.
func (s *Score) Stopped() float64 {
	if s.Simulated {
		return s.StoppedPooled
	}
	return s.StoppedPerAbuser
}

// Totals sums up scores. Each case weighs the same, as does each log; logs with few abusers count as one.
type Totals struct {
	Logs         int     `json:"logs_with_abuse"`
	LogsStopped  float64 `json:"logs_stopped"`
	Attacks      int     `json:"attacks"`
	CasesStopped float64 `json:"cases_stopped"`
	WorstStopped float64 `json:"worst_case_stopped"`
	WorstCase    string  `json:"worst_case,omitempty"`
	Honest       Hardest `json:"honest"`
	Unlabelled   Hardest `json:"unlabelled"`
	GroupHarm    float64 `json:"worst_group_harm"`
	HarmedIn     string  `json:"worst_group_in,omitempty"`
	Loop         *Loop   `json:"closed_loop,omitempty"`
}

// Total sums up scores.
func Total(scores []*Score) Totals {
	var t Totals
	var logs, cases, few mean
	for _, s := range scores {
		t.Honest.add(s.Honest)
		t.Unlabelled.add(s.Unlabelled)
		if s.Loop != nil {
			t.Loop = cmp.Or(t.Loop, &Loop{})
			t.Loop.add(s.Loop)
		}
		if s.GroupHarm > t.GroupHarm {
			t.GroupHarm, t.HarmedIn = s.GroupHarm, s.Name
		}
		switch {
		case s.Abusers == 0:
			continue
		case s.Simulated:
			if cases.add(s.StoppedPooled, 1); t.WorstCase == "" || s.StoppedPooled < t.WorstStopped {
				t.WorstStopped, t.WorstCase = s.StoppedPooled, s.Name
			}
			continue
		case s.Abusers < minAbusers:
			few.add(s.StoppedPerAbuser, s.Abusers)
		default:
			logs.add(s.StoppedPerAbuser, 1)
		}
		t.Logs++
	}
	if few.weight > 0 {
		logs.add(few.value(), 1)
	}
	t.LogsStopped, t.CasesStopped, t.Attacks = logs.value(), cases.value(), cases.weight
	return t
}

type mean struct {
	sum    float64
	weight int
}

func (m *mean) add(value float64, weight int) {
	m.sum, m.weight = m.sum+value*float64(weight), m.weight+weight
}

func (m *mean) value() float64 { return m.sum / float64(max(m.weight, 1)) }

func percent(part, whole int) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

func sortHarmed(harmed []Harm) {
	slices.SortStableFunc(harmed, func(a, b Harm) int { return cmp.Or(cmp.Compare(b.Verdict, a.Verdict), b.Stopped-a.Stopped) })
}
