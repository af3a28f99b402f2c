package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
)

func newUndoCommand(e env) *cobra.Command {
	var flags operatorFlags
	var order admin.UndoOrder
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "undo --since TIME",
		Short: "Lift all decisions made since a time, and take back their strikes",
		Long: `Lift the automatic decisions, and the bans and challenges by hand, that were made since a time.
Their strikes are taken back and their evidence is cleared. Allows stay.

TIME is an age such as 20m, a time of day in this host's zone such as 03:10, one in UTC such as
03:10Z, or a date and time. An undo calls nobody innocent: abuse that goes on is found again.`,
		Example: `  levee undo --since 03:10 --dry-run
  levee undo --since 20m --rule flood --site shop`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if order.Since == "" {
				return usageErrorf("undo needs a time, such as --since 03:10 or --since 20m")
			}
			order.Author = cmp.Or(order.Author, systemUser())
			_, err = order.Check(time.Now(), dryRun)
			if err = cmp.Or(refuseEmpty(cmd, "site", "rule", "author"), err); err != nil {
				return withRemedy(err)
			}
			order.Since = inUTC(order.Since)
			return ask(e, &flags, func(ctx context.Context, client *admin.Client) (admin.UndoReceipt, error) {
				if dryRun {
					return client.PreviewUndo(ctx, order)
				}
				return client.Undo(ctx, order)
			}, showUndo)
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&order.Since, "since", "", "undo what was decided from this `TIME` on (required)")
	cmd.Flags().StringVar(&order.Site, "site", "", siteHelp)
	cmd.Flags().StringVar(&order.Rule, "rule", "", "only the decisions of this `RULE` or detector, such as flood.repeat, flood or manual")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would be undone")
	addSignature(cmd, &order.Author, &order.Reason)
	return cmd
}

// inUTC reads a time in this host's zone. An age is left for levee's own clock, and a mistake for levee to name.
func inUTC(text string) string {
	since, err := admin.ParseSince(text, time.Now())
	if _, notAge := config.ParseDuration(strings.TrimSpace(text)); err != nil || notAge == nil {
		return text
	}
	return since.Format(time.RFC3339)
}

func showUndo(s *screen, r admin.UndoReceipt) {
	verbs := [...]string{"Lifted", "took"}
	if r.DryRun {
		verbs = [...]string{"Nothing was changed. It would lift", "take"}
	}
	s.line("", "%s %s and %s back %s, of %s, all since %s (%s ago).", verbs[0], english.Plural(r.Lifted.Total, "decision", ""),
		verbs[1], english.Plural(r.Strikes, "strike", ""), english.Plural(r.Subjects, "subject", ""), utcStamp(r.Since), admin.Roughly(time.Since(r.Since)))
	if r.Lifted.Total > 0 {
		const shown = 10
		s.line("", "By rule: %s", talliesLabel(r.ByRule))
		s.listing(admin.Listing{Total: r.Lifted.Total, First: r.Lifted.First[:min(len(r.Lifted.First), shown)]}, time.Now())
	}
	s.notes(r.Notes)
	s.enforcers(r.Enforcers)
}

// talliesLabel lists counts by name, the greatest first.
func talliesLabel(counts map[string]int) string {
	var parts []string
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) }) {
		parts = append(parts, name+" "+humanize.Comma(int64(counts[name])))
	}
	return listOrNone(parts)
}
