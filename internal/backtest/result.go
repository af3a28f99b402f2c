package backtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/labelset"
)

// Count is so many clients and their requests.
type Count struct {
	Clients  int   `json:"clients"`
	Requests int64 `json:"requests"`
}

func (c Count) plus(requests int64) Count { return Count{c.Clients + 1, c.Requests + requests} }

// Rule sums up the changes that one rule or quota causes.
type Rule struct {
	Rule   string `json:"rule"`
	Harder Count  `json:"harder"`
	Milder Count  `json:"milder"`
}

// Quota counts the requests that a quota refuses under each config.
type Quota struct {
	Name      string `json:"name"`
	Current   int64  `json:"refused_current"`
	Candidate int64  `json:"refused_candidate"`
	// Ordinary are those that only the candidate refuses, from clients that no detector or label marks as abusive.
	Ordinary int64 `json:"ordinary_newly_refused"`
	// First is when it first refuses one of those.
	First time.Time `json:"first,omitzero"`
}

func (q *Quota) addOrdinary(requests int64, at time.Time) {
	if q.Ordinary += requests; q.First.IsZero() || at.Before(q.First) {
		q.First = at
	}
}

// Agreement sets the clients with one label against what each config does to them.
type Agreement struct {
	// Seen are those in the logs, or in the stored findings.
	Seen      int            `json:"seen"`
	Current   int            `json:"hit_current"`
	Candidate int            `json:"hit_candidate"`
	Changes   map[Change]int `json:"changes"`
}

// Result is what the candidate would have changed.
type Result struct {
	// Version is that of this format.
	Version int `json:"version"`
	// Exact says that logs were replayed. Otherwise the figures are estimates from the audit.
	Exact    bool      `json:"exact"`
	Since    time.Time `json:"since"`
	Until    time.Time `json:"until"`
	Requests int64     `json:"requests"`
	// Differences are those of the candidate's policy.
	Differences []config.PolicyChange `json:"differences"`
	// Steps counts requests under the current config and under the candidate, and Alerts those beyond an alert threshold.
	// Only logs give them.
	Steps  map[string][2]int64 `json:"steps,omitempty"`
	Alerts [2]int64            `json:"alerts,omitzero"`

	Changes map[Change]Count              `json:"changes"`
	Rules   []Rule                        `json:"rules"`
	Quotas  []*Quota                      `json:"quotas"`
	Labels  map[labelset.Label]*Agreement `json:"labels"`
	// Clients are all that fare differently, those whose label speaks against the change first.
	Clients []Client `json:"clients"`
	// Notes say how to read the result, and Blind what it cannot show.
	Notes []string `json:"notes"`
	Blind []string `json:"cannot_show"`
}

func newResult(o *Options) *Result {
	return &Result{
		Differences: o.Current.Policy().Changes(o.Candidate.Policy()),

		Version: 1, Changes: map[Change]Count{}, Rules: []Rule{}, Quotas: []*Quota{}, Clients: []Client{}, Notes: []string{}, Blind: []string{},
		Labels: map[labelset.Label]*Agreement{labelset.Honest: {Changes: map[Change]int{}}, labelset.Abusive: {Changes: map[Change]int{}}},
	}
}

func (r *Result) blindf(format string, args ...any) {
	r.Blind = append(r.Blind, fmt.Sprintf(format, args...))
}

func (r *Result) quota(name string) *Quota {
	if i := slices.IndexFunc(r.Quotas, func(q *Quota) bool { return q.Name == name }); i >= 0 {
		return r.Quotas[i]
	}
	r.Quotas = append(r.Quotas, &Quota{Name: name})
	return r.Quotas[len(r.Quotas)-1]
}

func (r *Result) see(t time.Time) {
	if r.Since.IsZero() || t.Before(r.Since) {
		r.Since = t.UTC()
	}
	if t.After(r.Until) {
		r.Until = t.UTC()
	}
}

func (r *Result) agree(label labelset.Label, current, candidate Step) {
	if a := r.Labels[label]; a != nil {
		a.Seen++
		a.Current += min(int(current), 1)
		a.Candidate += min(int(candidate), 1)
	}
}

// finish sums the clients up, and puts everything in order.
func (r *Result) finish() {
	rules := map[string]*Rule{}
	for _, change := range Changes {
		r.Changes[change] = Count{}
	}
	for _, c := range r.Clients {
		r.Changes[c.Change] = r.Changes[c.Change].plus(c.Requests)
		if a := r.Labels[c.Label]; a != nil {
			a.Changes[c.Change]++
		}
		rule := cmp.Or(rules[c.Rule], &Rule{Rule: c.Rule})
		if rules[c.Rule] = rule; c.Change.Worse() {
			rule.Harder = rule.Harder.plus(c.Requests)
		} else {
			rule.Milder = rule.Milder.plus(c.Requests)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(rules)) {
		r.Rules = append(r.Rules, *rules[name])
	}
	slices.SortFunc(r.Quotas, func(a, b *Quota) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(r.Clients, func(a, b Client) int {
		return cmp.Or(cmp.Compare(b.concern(), a.concern()), cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Client, b.Client))
	})
}
