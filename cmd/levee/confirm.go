package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
)

func newConfirmCommand(e env) *cobra.Command {
	var flags operatorFlags
	cmd := withOrder(e, &flags, admin.Confirm, "ban for this `DURATION` (default: ladder.ban_for, and longer after earlier strikes)", &cobra.Command{
		Short: "Say that a suspect or a campaign is abusive, and ban it",
		Long: `Say that levee was right about a suspect, and ban it. That is kept as a label for tuning.
Without SUBJECT, list the bans that wait for a person under ladder.confirm_bans.

` + subjectHelp + `
For campaign:ID each known member is banned. Shared addresses, crawlers and proxies never are.`,
		Example: `  levee confirm
  levee confirm 203.0.113.7
  levee confirm campaign:3f9a12c4 --for 1d`,
	})
	give := cmd.RunE
	cmd.Use = "confirm [SUBJECT]"
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && !cmd.Flags().Changed("for") && !cmd.Flags().Changed("site") {
			return nil
		}
		return oneSubject(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return give(cmd, args)
		}
		return ask(e, &flags, func(ctx context.Context, client *admin.Client) (admin.Listing, error) { return client.Waiting(ctx) }, showWaiting)
	}
	return cmd
}

func showWaiting(s *screen, waiting admin.Listing) {
	if waiting.Total == 0 {
		s.line("", "No ban waits for a person.")
		return
	}
	showDecisions(s, waiting.First)
	s.line("", "Bans that wait: %d, of which these are the oldest %d. Answer each with levee confirm ID or levee unban ID.", waiting.Total, len(waiting.First))
}

func (s *screen) members(m *admin.Members, now time.Time) {
	if m.Made.Total > 0 {
		s.line("", "Made:")
		s.listing(m.Made, now)
	}
	if len(m.FirstLeftOut) > 0 {
		s.line("", "Left out, by guard: %s", talliesLabel(m.LeftOut))
	}
	for _, left := range m.FirstLeftOut {
		s.line("  ", "%s (%s)", left.Subject, left.Guard)
	}
}
