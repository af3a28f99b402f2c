package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

type decisionList []schemas.Decision

func newDecisionsCommand(e env) *cobra.Command {
	var flags operatorFlags
	cmd := &cobra.Command{
		Use:   "decisions",
		Short: "List the decisions that have not ended",
		Long: `List the decisions that have not ended, oldest first. Those marked as observed were made
while levee only observed or was paused, and never take effect.`,
		Example: `  levee decisions
  levee decisions --output jsonl | jq -r 'select(.action == "ban" and (.observed | not)).subject'`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return ask(e, &flags, func(ctx context.Context, client *admin.Client) (decisionList, error) {
				return client.Decisions(ctx)
			}, showDecisions)
		},
	}
	flags.add(cmd)
	return cmd
}

func showDecisions(s *screen, decisions decisionList) {
	if len(decisions) == 0 {
		s.line("", "No decision is in force. levee status shows whether lines are being read.")
		return
	}
	now := time.Now()
	rows := [][]string{{"ID", "ACTION", "SUBJECT", "SITE", "LEFT", "RULE", "WHY"}}
	for i := range decisions {
		d := &decisions[i]
		subject := targetLabel(d)
		if d.Traits != (schemas.Traits{}) && d.Subject.Kind != schemas.KindCampaign {
			subject += " (some requests)"
		}
		step := stepLabel(d.Action, d.Observed)
		if d.Guard == actions.GuardWaiting {
			step += " (ban waits)"
		}
		rows = append(rows, []string{
			d.ID, step, subject, d.Site, admin.Roughly(max(d.Expires.Sub(now), 0)), d.Rule, whyLabel(d.Author, d.Summary),
		})
	}
	s.table("", rows)
}

func whyLabel(author, summary string) string {
	switch {
	case author == "":
		return summary
	case summary == "":
		return "By " + author + "."
	}
	return "By " + author + ": " + summary
}
