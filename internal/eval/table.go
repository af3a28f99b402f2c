package eval

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/internal/termtext"
	"github.com/levee/levee/schemas"
)

// Table writes scores for people, a row at a time. The writer's errors are left to its owner.
type Table struct {
	To io.Writer
	// Width is that of the longest name.
	Width   int
	heading string
}

func (t *Table) line(format string, args ...any) {
	fmt.Fprintln(t.To, strings.TrimRight(termtext.Clean(fmt.Sprintf(format, args...)), " "))
}

// Row writes one score, and before the first the heading.
func (t *Table) Row(s *Score) {
	if t.Width = max(t.Width, len(s.Name)); s.Loop != nil {
		t.closedRow(s)
	} else {
		t.openRow(s)
	}
}

func (t *Table) closedRow(s *Score) {
	const format = "%-*s %8v %8v %7v %7v %7v | %8v %8v %7v %7v %11v %7v %11v"
	if t.heading != format {
		t.heading = format
		t.line(format, t.Width, "", "abusive", "reached", "", "burned", "solved", "honest", "delayed", "lost", "solved", "challenged", "banned", "unlabelled")
	}
	l, reached := s.Loop, "-"
	if s.Abusers > 0 {
		reached = share(100 - s.StoppedPooled)
	}
	t.line(format, t.Width, s.Name, s.AbusiveRequests, l.Reached, reached, l.Burned, l.AbuserSolved,
		l.HonestRequests, l.Delayed, l.Lost, l.HonestSolved, s.Honest.Challenged, s.Honest.Banned, s.unlabelled())
}

func (t *Table) openRow(s *Score) {
	const format = "%-*s %8v %7v %10v %7v %8v %11v %7v %11v  %v"
	if t.heading != format {
		t.heading = format
		t.line(format, t.Width, "", "stopped", "/abuser", "contained", "honest", "limited", "challenged", "banned", "unlabelled", "group harm")
	}
	pooled, perAbuser, groupHarm := "-", "-", "-"
	if s.Abusers > 0 {
		pooled, perAbuser = share(s.StoppedPooled), share(s.StoppedPerAbuser)
	}
	if slices.ContainsFunc(s.Groups, Group.isMeasured) {
		groupHarm = share(s.GroupHarm) + " " + s.HarmedKind
	}
	t.line(format, t.Width, s.Name, pooled, perAbuser, s.contained(),
		s.Honest.Clients, s.Honest.Limited, s.Honest.Challenged, s.Honest.Banned, s.unlabelled(), groupHarm)
}

func share(percent float64) string { return fmt.Sprintf("%.1f%%", percent) }

func (s *Score) unlabelled() string {
	if u := s.Unlabelled; u.Clients > 0 {
		return fmt.Sprintf("%d/%d", u.Challenged+u.Banned, u.Clients)
	}
	return "-"
}

func (s *Score) contained() string {
	switch {
	case s.Abusers == 0:
		return "-"
	case s.ContainedSeconds == nil:
		return "never"
	}
	return fmt.Sprintf("%d s", *s.ContainedSeconds)
}

// Totals writes the sums below the rows.
func (t *Table) Totals(total Totals) {
	t.line("")
	if total.Logs > 0 {
		t.line("Logs: %s of an abuser's requests stopped.", share(total.LogsStopped))
	}
	if total.Attacks > 0 {
		t.line("Attacks: %s stopped in the mean of %d, and %s of the worst, %s.", share(total.CasesStopped), total.Attacks, share(total.WorstStopped), total.WorstCase)
	}
	h, u := total.Honest, total.Unlabelled
	t.line("Honest clients: %d, of whom %d banned, %d challenged (%.3f%%) and %d limited (%.3f%%).",
		h.Clients, h.Banned, h.Challenged, percent(h.Challenged, h.Clients), h.Limited, percent(h.Limited, h.Clients))
	if l := total.Loop; l != nil {
		t.line("Honest requests: %d, of which %d delayed and %d lost; %d puzzles solved.", l.HonestRequests, l.Delayed, l.Lost, l.HonestSolved)
		t.line("Abusers burned %d addresses and solved %d puzzles.", l.Burned, l.AbuserSolved)
	}
	if total.HarmedIn != "" {
		t.line("Worst group harm: %s, in %s.", share(total.GroupHarm), total.HarmedIn)
	}
	if u.Clients > 0 {
		t.line("Unlabelled clients: %d, of whom %.2f%% stopped.", u.Clients, percent(u.Challenged+u.Banned, u.Clients))
	}
}

// Explain writes below a row which rules fired, when and on whom, what was missed, and up to top each of the honest and the unlabelled clients that were hit.
func (t *Table) Explain(s *Score, top int) {
	for _, r := range s.Rules {
		t.line("  %s by %s: %s from %s, met by %d abusive, %d honest and %s",
			r.Action, r.Rule, counted(r.Decisions, "decision"), s.when(r.First.Start), r.Abusive, r.Honest, counted(r.Other, "other request"))
		d := cmp.Or(r.FirstHarmful, r.First)
		t.line("      %s %s%s: %s", s.when(d.Start), d.Subject, traitsOf(d), d.Summary)
	}
	groups := slices.DeleteFunc(slices.Clone(s.Groups), func(g Group) bool { return g.Label != string(labelset.Abusive) && g.Limited+g.Challenged+g.Banned == 0 })
	for _, g := range groups[:min(len(groups), maxGroupsShown)] {
		t.line("  %s: %s of %s stopped; of %s %d limited, %d challenged and %d banned",
			groupName(g.Label, g.Kind), share(percent(g.Stopped, g.Requests)), counted(g.Requests, "request"), counted(g.Clients, "client"), g.Limited, g.Challenged, g.Banned)
	}
	if more := len(groups) - maxGroupsShown; more > 0 {
		t.line("  and %s", counted(more, "more kind"))
	}
	if l := s.Loop; l != nil && l.Allowed+l.Passed > 0 {
		t.line("  challenged, yet reached the site: %s within the allowance of those that get no puzzle, and %d with a pass", counted(l.Allowed, "abusive request"), l.Passed)
	}
	if s.Abusers > 0 {
		var parts []string
		for _, stopped := range s.progress {
			if parts = append(parts, fmt.Sprintf("%.0f%%", stopped)); stopped < 0 {
				parts[len(parts)-1] = "-"
			}
		}
		t.line("  stopped in each tenth of the abuse's time: %s", strings.Join(parts, " "))
	}
	t.hits(s, s.Harmed, "honest", top)
	t.hits(s, s.UnlabelledHit, "unlabelled", top)
}

func (t *Table) hits(s *Score, clients []Harm, label string, top int) {
	for _, h := range clients[:min(len(clients), top)] {
		t.line("  hit %s (%s): %s by %s on %s at %s, %d of %s stopped",
			h.Client, groupName(label, h.Kind), h.Verdict, h.Rule, h.Subject, s.when(h.At), h.Stopped, counted(h.Requests, "request"))
	}
	if more := len(clients) - top; more > 0 {
		t.line("  and %s", counted(more, "more "+label+" client"))
	}
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func groupName(label, kind string) string {
	if kind == "" || kind == label {
		return label
	}
	return label + " " + kind
}

// maxGroupsShown is for a file whose kinds are all different.
const maxGroupsShown = 40

// when gives a case's times as the seconds in which it is written.
func (s *Score) when(at time.Time) string {
	if s.Simulated {
		return fmt.Sprintf("%.0f s", at.Sub(s.Start).Seconds())
	}
	return at.UTC().Format(time.DateTime)
}

func traitsOf(d *schemas.Decision) string {
	if d.Traits == (schemas.Traits{}) {
		return ""
	}
	text, _ := json.Marshal(d.Traits) // Plain data always encodes.
	return " " + string(text)
}
