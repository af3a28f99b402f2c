package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

func newExplainCommand(e env) *cobra.Command {
	var flags operatorFlags
	cmd := &cobra.Command{
		Use:   "explain SUBJECT",
		Short: "Show what levee has decided about a subject, and why",
		Long: `Show the decisions on a subject with their reasons, its behaviour beside the site's normal,
and its history in the audit.

SUBJECT is an address, a network, host:NAME, user:ID, device:ID, campaign:ID, a decision's id,
or the reference that a refusal showed.`,
		Example: "  levee explain 203.0.113.7\n  levee explain 7K2M-Q9XD-41BV",
		Args:    oneSubject,
		RunE: func(_ *cobra.Command, args []string) error {
			return ask(e, &flags, func(ctx context.Context, client *admin.Client) (admin.Explanation, error) {
				return client.Explain(ctx, args[0])
			}, showExplanation)
		},
	}
	flags.add(cmd)
	return cmd
}

func showExplanation(s *screen, x admin.Explanation) {
	if x.Subject != (schemas.Subject{}) {
		s.line("", "%s: %s", x.Subject, standingOf(&x))
	}
	for _, note := range x.Notes {
		s.line("Note: ", "%s", note)
	}
	if x.Refusal != nil {
		s.refusal(&x)
	}
	s.listings(&x)
	recordShown := x.Record == nil
	for i := range x.Decisions {
		recordShown = recordShown || x.Decisions[i].ID == x.Record.ID
		s.decision(&x.Decisions[i], x.Time)
		s.enforcement("  ", x.Decisions[i].ID, x.Layers)
	}
	if !recordShown {
		s.record(x.Record)
	}
	if x.Related.Total > 0 {
		s.heading("Related decisions:")
		s.listing(x.Related, x.Time)
	}
	for i := range x.Activity {
		a := &x.Activity[i]
		s.heading("Activity on site %s: %d requests from %s to %s", a.Site, a.Requests, utcStamp(a.First), utcStamp(a.Last))
		if a.Established {
			s.line("  ", "It is an established visitor.")
		}
		if a.Anomaly > 0 {
			s.line("  ", "Its anomaly score is %.2f.", a.Anomaly)
		} else {
			s.line("  ", "The site has no model yet, so its normal is not known.")
		}
		s.features(a.Features, a.Anomaly > 0)
	}
	if len(x.History) == 0 {
		if !x.HistoryUnavailable {
			s.heading("The audit has no record of it.")
		}
		return
	}
	s.heading("History, newest first:")
	var rows [][]string
	for i := range x.History {
		r := &x.History[i]
		rows = append(rows, []string{utcStamp(r.Time), r.ID, recordLabel(r), r.Site, r.Rule, whyLabel(r.Author, r.Summary)})
	}
	s.table("  ", rows)
}

func (s *screen) record(r *schemas.AuditRecord) {
	s.heading("%s  %s on %s at %s, not in force", r.ID, recordLabel(r), siteLabel(r.Site), utcStamp(r.Time))
	s.line("  ", "%s", whyLabel(r.Author, r.Summary))
	s.reasons(r.Reasons)
}

// refusal says what the visitor met, and shows that decision unless it is among those on the subject.
func (s *screen) refusal(x *admin.Explanation) {
	r, request := x.Refusal, "The request with this reference"
	if !r.Time.IsZero() {
		request = "Its request at " + utcStamp(r.Time)
	}
	switch {
	case r.Quota:
		s.line("", "%s was refused by a quota, a cap on requests in flight or a check of its message, and by no decision. See gate.quotas and gate.websockets in the config.", request)
	case r.Listed:
		s.line("", "%s met the address feed %s. See gate.feeds in the config.", request, cmp.Or(r.Feed, "of another gate"))
	case r.Decision != nil:
		s.line("", "%s met %s, the %s of %s.", request, r.ID(), stepLabel(r.Decision.Action, r.Decision.Observed), r.Decision.Subject)
	case r.Record != nil:
		s.line("", "%s met %s, a decision on %s that is no longer in force.", request, r.ID(), recordSubjectLabel(r.Record))
	default:
		s.line("", "%s met a decision that is neither in force nor in the audit.", request)
	}
	if r.Doubt != "" {
		s.line("Note: ", "%s", r.Doubt)
	}
	if r.Record != nil {
		s.record(r.Record)
	} else if r.Decision != nil && !slices.ContainsFunc(x.Decisions, func(d schemas.Decision) bool { return d.ID == r.ID() }) {
		s.decision(r.Decision, x.Time)
	}
}

func recordSubjectLabel(r *schemas.AuditRecord) string {
	if r.SubjectKind == schemas.KindCampaign {
		return "campaign:" + r.Campaign
	}
	return "its " + string(r.SubjectKind)
}

// standingOf sums a subject's state up in a few words.
func standingOf(x *admin.Explanation) string {
	var hardest *schemas.Decision
	spared := slices.ContainsFunc(x.Decisions, func(d schemas.Decision) bool { return d.Spares })
	for i := range x.Decisions {
		d := &x.Decisions[i]
		if d.Spares || spared && d.Subject.Kind == schemas.KindNetwork {
			continue
		}
		if hardest == nil || hardest.Observed && !d.Observed || hardest.Observed == d.Observed && d.Action > hardest.Action {
			hardest = d
		}
	}
	switch {
	case x.Exempt != "":
		return "exempt by the " + x.Exempt + " guard"
	case hardest == nil && spared:
		return "spared from the decisions on networks and campaigns"
	case hardest == nil:
		return "no decision is in force on it"
	case hardest.Observed:
		return "it would be under a " + hardest.Action.String() + ", but levee was only observing"
	case hardest.Action == schemas.Allow:
		return "exempt on " + siteLabel(hardest.Site)
	}
	return "under a " + hardest.Action.String() + " " + endLabel(hardest.Expires, x.Time)
}

func (s *screen) decision(d *schemas.Decision, now time.Time) {
	s.heading("%s", decisionLabel(d, now))
	s.line("  ", "%s", whyLabel(d.Author, d.Summary))
	facts := []string{"Rule " + d.Rule, "since " + utcStamp(d.Start)}
	if d.Strike > 0 {
		facts = append(facts, fmt.Sprintf("strike %d", d.Strike))
	}
	if d.Guard != "" {
		facts = append(facts, "made milder by the "+d.Guard+" guard")
	}
	if d.Campaign != "" {
		facts = append(facts, fmt.Sprintf("campaign:%s of %d addresses", d.Campaign, d.Members))
	}
	s.line("  ", "%s.", strings.Join(facts, ", "))
	if traits := traitsLabel(d.Traits); traits != "" {
		s.line("  ", "It covers only requests with: %s.", traits)
	}
	if len(d.Routes) > 0 {
		s.line("  ", "Routes: %s", strings.Join(d.Routes, " "))
	}
	s.reasons(d.Reasons)
}

func (s *screen) reasons(reasons []schemas.Reason) { s.features(reasons, true) }

func (s *screen) features(reasons []schemas.Reason, withNormal bool) {
	if len(reasons) == 0 {
		return
	}
	figure := func(v float64) string { return strconv.FormatFloat(math.Round(v*100)/100, 'f', -1, 64) }
	rows := [][]string{{"FEATURE", "SEEN", "NORMAL"}}
	for _, reason := range reasons {
		rows = append(rows, []string{reason.Feature, figure(reason.Seen), figure(reason.Normal)})
	}
	for i := 0; i < len(rows) && !withNormal; i++ {
		rows[i] = rows[i][:2]
	}
	s.table("    ", rows)
}

func recordLabel(r *schemas.AuditRecord) string {
	switch r.Kind {
	case schemas.AuditPardon:
		if r.Rule == actions.RuleUndo {
			return "undo"
		}
		return "pardon"
	case schemas.AuditLabel:
		return "labelled " + verdictLabel(r.Action)
	case schemas.AuditPolicy:
		return "change of policy"
	case schemas.AuditGate:
		return "at a gate"
	case schemas.AuditRefusal:
		return fmt.Sprintf("%s refused by %s", r.Action, r.Guard)
	case schemas.AuditFinding:
		return "found again, no change"
	case schemas.AuditEnforcement:
		return "requests under the " + r.Action.String()
	case schemas.AuditSample:
		return "sample of an allowed request"
	case schemas.AuditShadow:
		return r.Action.String() + " in shadow"
	default:
		return stepLabel(r.Action, r.Observed) + " for " + admin.Roughly(r.Expires.Sub(r.Time))
	}
}
