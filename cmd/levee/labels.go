package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

type labelList []schemas.AuditRecord

func newLabelsCommand(e env) *cobra.Command {
	var flags operatorFlags
	var query admin.LabelQuery
	cmd := &cobra.Command{
		Use:   "labels",
		Short: "List people's pardons and confirmations, which tuning learns from",
		Long: `List people's verdicts on levee's decisions, newest first. A pardon or an allow labels a subject
as honest, and a confirmation or a ban of a suspect as abusive. Subjects are shown by the audit's hash.`,
		Example: "  levee labels --since 7d --output jsonl",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "since", "site"); err != nil {
				return err
			}
			query.Since = inUTC(query.Since)
			return ask(e, &flags, func(ctx context.Context, client *admin.Client) (labelList, error) { return client.Labels(ctx, query) }, showLabels)
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&query.Since, "since", "", "only those from this `TIME` on, such as 7d or 03:10")
	cmd.Flags().StringVar(&query.Site, "site", "", siteHelp)
	cmd.Flags().IntVar(&query.Limit, "limit", 100, "at most `N` labels, up to 10000")
	return cmd
}

func showLabels(s *screen, labels labelList) {
	if len(labels) == 0 {
		s.line("", "There is no such label. levee unban and levee confirm leave them.")
		return
	}
	rows := [][]string{{"TIME", "VERDICT", "SUBJECT", "NETWORK", "SITE", "RULE", "DECISION", "WHY"}}
	for i := range labels {
		r := &labels[i]
		subject := "hash:" + r.SubjectHash.String()
		if r.SubjectKind == schemas.KindCampaign {
			subject = "campaign:" + r.Campaign
		}
		rows = append(rows, []string{utcStamp(r.Time), verdictLabel(r.Action), subject, r.Network.String(), r.Site, r.Rule, r.DecisionID, whyLabel(r.Author, r.Summary)})
	}
	s.table("", rows)
}

func verdictLabel(verdict schemas.Action) string {
	if verdict == schemas.Allow {
		return "honest"
	}
	return "abusive"
}
