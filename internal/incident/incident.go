// Package incident groups a site's automatic decisions into incidents. It reads no clock and counts by the minute,
// so single decisions as they are made and the audit's sums by minute give the same incidents.
package incident

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/levee/levee/schemas"
)

// Severity says how soon someone should look.
type Severity string

// The severities, from the least.
const (
	Info     Severity = "info"
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// AtLeast compares two severities. The empty one is below all others.
func (s Severity) AtLeast(other Severity) bool {
	order := []Severity{Info, Warning, Critical}
	return slices.Index(order, s) >= slices.Index(order, other)
}

// Activity is one decision, or the sum of a minute's decisions or enforcement that agree in the other fields.
// Manual decisions are no activity.
type Activity struct {
	Time     time.Time
	Site     string
	Rule     string
	Campaign string
	// Members is the most addresses that any of the decisions counted in that campaign.
	Members  int
	Action   schemas.Action
	Observed bool
	Guard    string
	// Routes are the redacted routes of the audit.
	Routes []string
	// Decisions counts audit records of the kind decision, and Requests sums those of the kind enforcement.
	Decisions int
	Requests  int64
}

// ActivityOf reads an audit record, and reports whether it is of a kind that counts.
func ActivityOf(r *schemas.AuditRecord) (Activity, bool) {
	a := Activity{
		Time: r.Time, Site: r.Site, Rule: r.Rule, Campaign: r.Campaign, Members: r.Members,
		Action: r.Action, Observed: r.Observed, Guard: r.Guard, Routes: r.Routes,
	}
	switch r.Kind {
	case schemas.AuditDecision:
		a.Decisions = 1
	case schemas.AuditEnforcement:
		a.Requests = r.Requests
	}
	return a, r.Author == "" && r.Detector != "manual" && (a.Decisions > 0 || a.Requests > 0)
}

// Count says how many decisions had a rule or a route.
type Count struct {
	Name      string `json:"name"`
	Decisions int    `json:"decisions"`
}

// Campaign is one of an incident's campaigns.
type Campaign struct {
	ID      string `json:"id"`
	Members int    `json:"members"`
}

// Steps counts decisions by action.
type Steps struct {
	Limits     int `json:"limits"`
	Challenges int `json:"challenges"`
	Bans       int `json:"bans"`
}

// Total counts all of them.
func (s Steps) Total() int { return s.Limits + s.Challenges + s.Bans }

// Add counts decisions of one action. An allow is no step.
func (s *Steps) Add(action schemas.Action, decisions int) {
	switch action {
	case schemas.Limit:
		s.Limits += decisions
	case schemas.Challenge:
		s.Challenges += decisions
	case schemas.Ban:
		s.Bans += decisions
	default:
	}
}

// Plus gives the sum of two counts.
func (s Steps) Plus(other Steps) Steps {
	return Steps{s.Limits + other.Limits, s.Challenges + other.Challenges, s.Bans + other.Bans}
}

func (s Steps) String() string {
	var parts []string
	for i, count := range [...]int{s.Bans, s.Challenges, s.Limits} {
		if count > 0 {
			parts = append(parts, english.Plural(count, [...]string{"ban", "challenge", "limit"}[i], ""))
		}
	}
	return english.WordSeries(parts, "and")
}

// Incident is an attack on one site, or several that overlap. It holds no address.
type Incident struct {
	// ID is the site and the minute, in UTC, in which the incident opened: "shop-20261230-0805".
	ID    string    `json:"id"`
	Site  string    `json:"site"`
	Start time.Time `json:"start"`
	// End is the end of the latest minute with a sign of attack. While the incident is Open it may move on.
	End      time.Time `json:"end"`
	Open     bool      `json:"open"`
	Severity Severity  `json:"severity"`
	// Summary is one sentence on what happened and what levee did. It quotes nothing from a log.
	Summary string `json:"summary"`
	// Attacks names what it consists of: "flood", "slow", "wave" for a surge of unrelated senders, and "campaign:ID".
	Attacks []string `json:"attacks"`
	// Rules, Campaigns and Routes have the largest first. Routes are the top five, and are text from a log.
	Rules     []Count    `json:"rules"`
	Campaigns []Campaign `json:"campaigns,omitempty"`
	Routes    []Count    `json:"routes,omitempty"`
	// Enforced counts the decisions that took effect, and Observed those that never will.
	Enforced Steps `json:"enforced"`
	Observed Steps `json:"observed"`
	// Requests met the attack's challenges and bans, and PeakPerMinute is the most of them in one minute.
	Requests      int64 `json:"requests"`
	PeakPerMinute int64 `json:"peak_per_minute"`
	// BudgetSpent says that the ban budget ran out, so that some abusers were only challenged.
	BudgetSpent bool `json:"budget_spent,omitempty"`
}

func (i *Incident) members() (sum int) {
	for _, campaign := range i.Campaigns {
		sum += campaign.Members
	}
	return sum
}

// severity goes by a wave's height and not its sum, which a busy site's everyday scanners would reach in time.
func (i *Incident) severity(waveHeight int) Severity {
	const manySenders, crowd, heavy, overwhelming = leastWave, 1000, 1200, 60_000
	all := i.Enforced.Plus(i.Observed)
	switch senders := max(i.members(), waveHeight); {
	// With a budget of nought, nothing has run out.
	case senders >= crowd || i.PeakPerMinute >= overwhelming || i.BudgetSpent && all.Bans > 0:
		return Critical
	case senders >= manySenders || i.PeakPerMinute >= heavy || all.Bans > 0:
		return Warning
	}
	return Info
}

func (i *Incident) sentence() string {
	var what []string
	for _, attack := range i.Attacks {
		if words := map[string]string{flood: "a flood", slow: "slow requests", wave: "a wave of abusive senders"}[attack]; words != "" {
			what = append(what, words)
		}
	}
	if n := len(i.Campaigns); n > 0 {
		words := "a campaign"
		if n > 1 {
			words = english.Plural(n, "campaign", "")
		}
		// Members are those that were clustered. Whoever comes later meets the campaign's traits, and is not counted.
		if members := i.members(); members > 0 {
			words += " of at least " + english.Plural(members, "address", "")
		}
		what = append(what, words)
	}
	text := cmp.Or(english.WordSeries(what, "and"), "an attack")
	// The site that nobody has named is mostly the only one.
	if i.Site != "default" {
		text += " on " + i.Site
	}
	if i.PeakPerMinute > 0 {
		text += ", at up to " + english.Plural(int(i.PeakPerMinute), "request", "") + " a minute"
	}
	switch enforced, observed := i.Enforced.Total() > 0, i.Observed.Total() > 0; {
	case enforced && observed:
		text += fmt.Sprintf(": levee made %s, and only observed %s", i.Enforced, i.Observed)
	case enforced:
		text += fmt.Sprintf(": levee made %s", i.Enforced)
	case observed:
		text += fmt.Sprintf(": levee only observed, and would have made %s", i.Observed)
	default:
		text += ": it met earlier decisions"
	}
	if i.BudgetSpent {
		text += "; the ban budget ran out"
	}
	return strings.ToUpper(text[:1]) + text[1:] + "."
}
