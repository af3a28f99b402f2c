package eval

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/schemas"
)

// tally counts verdicts by client, by rule and by second. K is what tells clients apart.
type tally[K comparable] struct {
	start    time.Time
	requests int
	byKey    map[K]*client
	// clients and rules are in the order in which they were first seen.
	clients []*client
	rules   []*Rule
	seconds map[int64]second
}

type client struct {
	labelset.Client
	requests, stopped int
	hardest           schemas.Action
	cause             *schemas.Decision
	hitAt             time.Time
}

func (c *client) harm() Harm {
	return Harm{
		Client: cmp.Or(c.Name, c.Subject.String()), Kind: c.Kind, Verdict: c.hardest, Rule: c.cause.Rule, Subject: c.cause.Subject,
		At: c.hitAt, Requests: c.requests, Stopped: c.stopped,
	}
}

func newTally[K comparable]() *tally[K] {
	return &tally[K]{byKey: map[K]*client{}, seconds: map[int64]second{}}
}

func (t *tally[K]) enrol(key K, who labelset.Client) *client {
	c := &client{Client: who}
	t.byKey[key], t.clients = c, append(t.clients, c)
	return c
}

func (t *tally[K]) count(c *client, at time.Time, verdict schemas.Action, cause *schemas.Decision, isStopped bool) {
	if t.requests++; t.requests == 1 {
		t.start = at
	}
	stopped := 0
	if isStopped {
		stopped = 1
	}
	c.requests, c.stopped = c.requests+1, c.stopped+stopped
	if c.Label == labelset.Abusive {
		s := t.seconds[at.Unix()]
		t.seconds[at.Unix()] = second{at.Unix(), s.sent + 1, s.stopped + stopped}
	}
	if verdict == schemas.Allow || cause == nil {
		return
	}
	if verdict > c.hardest {
		c.hardest, c.cause, c.hitAt = verdict, cause, at
	}
	switch rule := t.rule(cause); c.Label {
	case labelset.Abusive:
		rule.Abusive++
	case labelset.Honest:
		if rule.Honest++; rule.FirstHarmful == nil {
			rule.FirstHarmful = new(*cause)
		}
	default:
		rule.Other++
	}
}

func (t *tally[K]) rule(d *schemas.Decision) *Rule {
	for _, rule := range t.rules {
		if rule.Action == d.Action && rule.Rule == d.Rule {
			return rule
		}
	}
	t.rules = append(t.rules, &Rule{Rule: d.Rule, Action: d.Action, First: new(*d)})
	return t.rules[len(t.rules)-1]
}

// Outcome counts the decisions.
func (t *tally[K]) Outcome(outcome actions.Outcome) {
	for i := range outcome.Entries {
		if entry := &outcome.Entries[i]; entry.Kind == schemas.AuditDecision && entry.Decision.Action > schemas.Allow {
			t.rule(&entry.Decision).Decisions++
		}
	}
}

func (t *tally[K]) score(name string) *Score {
	s := &Score{Name: name, Start: t.start, Requests: t.requests, Groups: t.groups(), Rules: []Rule{}, Harmed: []Harm{}, UnlabelledHit: []Harm{}}
	var perAbuser mean
	stopped := 0
	for _, c := range t.clients {
		switch c.Label {
		case labelset.Abusive:
			s.AbusiveRequests, stopped = s.AbusiveRequests+c.requests, stopped+c.stopped
			perAbuser.add(percent(c.stopped, c.requests), 1)
		case labelset.Honest:
			if s.Honest.count(c.hardest); c.cause != nil {
				s.Harmed = append(s.Harmed, c.harm())
			}
		case labelset.None:
			if s.Unlabelled.count(c.hardest); c.cause != nil {
				s.UnlabelledHit = append(s.UnlabelledHit, c.harm())
			}
		case labelset.Suspect:
		}
	}
	s.Abusers, s.StoppedPerAbuser, s.StoppedPooled = perAbuser.weight, perAbuser.value(), percent(stopped, s.AbusiveRequests)
	sortHarmed(s.Harmed)
	sortHarmed(s.UnlabelledHit)
	for _, g := range s.Groups {
		if harm := percent(g.Stopped, g.Requests); g.isMeasured() && harm > s.GroupHarm {
			s.GroupHarm, s.HarmedKind = harm, g.Kind
		}
	}
	for _, rule := range t.rules {
		s.Rules = append(s.Rules, *rule)
	}
	seconds := slices.SortedFunc(maps.Values(t.seconds), func(a, b second) int { return cmp.Compare(a.at, b.at) })
	s.ContainedSeconds, s.progress = containment(seconds), progress(seconds)
	return s
}

func (t *tally[K]) groups() []Group {
	groups, places := []Group{}, map[[2]string]int{}
	for _, c := range t.clients {
		key := [2]string{cmp.Or(string(c.Label), "unlabelled"), c.Kind}
		place, ok := places[key]
		if !ok {
			place = len(groups)
			places[key], groups = place, append(groups, Group{Label: key[0], Kind: key[1]})
		}
		g := &groups[place]
		g.count(c.hardest)
		g.Requests, g.Stopped = g.Requests+c.requests, g.Stopped+c.stopped
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(strings.Compare(a.Label, b.Label), strings.Compare(a.Kind, b.Kind))
	})
	return groups
}
