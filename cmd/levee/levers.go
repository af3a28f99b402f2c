package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
)

func leverCommands(e env) []*cobra.Command {
	return []*cobra.Command{
		newPauseAllCommand(e), newResumeCommand(e), newChallengeCommand(e), newBudgetCommand(e), newUndoCommand(e), newConfirmCommand(e), newLabelsCommand(e),
		newBreakersCommand(e), newBreakerCommand(e),
	}
}

const siteHelp = "only on the site of this `NAME` (default: all sites)"

func newChallengeCommand(e env) *cobra.Command {
	var flags operatorFlags
	var order admin.ChallengeOrder
	var preview bool
	cmd := &cobra.Command{
		Use:   "challenge ROUTE",
		Short: "Challenge the strangers on a route for a while",
		Long: `Challenge the requests for a route for a while, in place of any earlier order on it.

In ROUTE, * stands for one segment and a final ** for any number; quote them for the shell.
Established visitors pass, unless you add --everyone. Verified crawlers and the allowlist always do.
To end it early, unban its id.`,
		Example: `  levee challenge /login --method POST --preview
  levee challenge '/search/**' --for 30m`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageErrorf("challenge takes one route, such as /login or '/shop/**' in quotes, but got %d", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			order.Route, order.Author = args[0], cmp.Or(order.Author, systemUser())
			_, err := order.Check()
			if err = cmp.Or(refuseEmpty(cmd, "for", "site", "author", "method"), err); err != nil {
				return withRemedy(err)
			}
			if preview {
				return ask(e, &flags, func(ctx context.Context, client *admin.Client) (admin.ChallengePreview, error) {
					return client.PreviewChallenge(ctx, order)
				}, showPreview)
			}
			return ask(e, &flags, func(ctx context.Context, client *admin.Client) (admin.Receipt, error) {
				return client.Challenge(ctx, order)
			}, showReceipt)
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&order.For, "for", "", "for this `DURATION` (default: 30m)")
	cmd.Flags().StringVar(&order.Method, "method", "", "only requests with this `METHOD`")
	cmd.Flags().StringVar(&order.Site, "site", "", siteHelp)
	cmd.Flags().BoolVar(&order.Everyone, "everyone", false, "challenge established visitors too")
	cmd.Flags().BoolVar(&preview, "preview", false, "only show whom it would have met in the last 5 minutes")
	addSignature(cmd, &order.Author, &order.Reason)
	return cmd
}

func showPreview(s *screen, p admin.ChallengePreview) {
	s.line("", "Preview for %s: %s. Nothing was changed.", siteLabel(p.Site), traitsLabel(p.Traits))
	if p.SiteRequests > 0 {
		about := ""
		if p.Sampled {
			about = "about "
		}
		s.line("", "In the last %s it would have challenged %s%s of %s requests (%.1f%%): %s a minute, from at least %d addresses.",
			admin.Roughly(time.Duration(p.Seconds)*time.Second), about, humanize.Comma(p.Challenged), humanize.Comma(p.SiteRequests),
			100*p.Share, humanize.CommafWithDigits(p.PerMinute, 1), p.Addresses)
		row := func(fate string, count int64, who string) []string { return []string{fate, humanize.Comma(count), who} }
		s.table("  ", [][]string{
			row("Challenged", p.Browsers, "claim to be browsers, which can solve a puzzle"),
			row("", p.Tools, "from apps and scripts, which cannot"),
			row("", p.ClaimedCrawlers, "from unverified crawlers, feed readers and monitors, which cannot"),
			row("Among those", p.Established, "from established visitors"),
			row("", p.AlreadyStopped, "met a challenge or a ban anyway"),
			row("Spared", p.SparedVisitors, "from established visitors"),
			row("", p.SparedCrawlers, "from verified crawlers"),
			row("", p.SparedAllowed, "from the allowlist, proxies and this host"),
		})
	}
	s.notes(p.Notes)
}

func newBudgetCommand(e env) *cobra.Command {
	var flags operatorFlags
	var order admin.BudgetOrder
	cmd := &cobra.Command{
		Use:   "budget [BANS]",
		Short: "Raise the budget of automatic bans for a while",
		Long: `Let levee make BANS automatic bans an hour for a while, in place of ladder.ban_budget.
Without BANS, show each site's budget.`,
		Example: `  levee budget 2000 --for 2h --site shop
  levee budget --reset`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 && !order.Reset && order.For == "" {
				return ask(e, &flags, func(ctx context.Context, client *admin.Client) (admin.BudgetReceipt, error) {
					return budgets(ctx, client, order.Site)
				}, showBudgets)
			}
			if len(args) > 0 {
				if order.Bans, err = strconv.Atoi(args[0]); err != nil {
					return usageErrorf("%.40q is not a number of bans, such as 2000", args[0])
				}
			}
			order.Author = cmp.Or(order.Author, systemUser())
			_, err = order.Check()
			if err = cmp.Or(refuseEmpty(cmd, "for", "site", "author"), err); err != nil {
				return withRemedy(err)
			}
			return ask(e, &flags, func(ctx context.Context, client *admin.Client) (admin.BudgetReceipt, error) {
				return client.Budget(ctx, order)
			}, showBudgets)
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&order.For, "for", "", "for this `DURATION` (default: 1h)")
	cmd.Flags().StringVar(&order.Site, "site", "", siteHelp)
	cmd.Flags().BoolVar(&order.Reset, "reset", false, "end a raise now")
	addSignature(cmd, &order.Author, &order.Reason)
	return cmd
}

func budgets(ctx context.Context, client *admin.Client, only string) (admin.BudgetReceipt, error) {
	status, err := client.Status(ctx)
	receipt := admin.BudgetReceipt{Sites: []admin.SiteBudget{}}
	for _, site := range status.Sites {
		if only == "" || only == site.Name {
			receipt.Sites = append(receipt.Sites, admin.SiteBudget{Site: site.Name, Bans: site.BanBudget, BansLeft: site.BansLeft, Until: site.BudgetUntil})
		}
	}
	return receipt, err
}

func showBudgets(s *screen, receipt admin.BudgetReceipt) {
	if len(receipt.Sites) == 0 {
		s.line("", "This levee knows of no such budget; levee status lists its sites.")
	}
	for _, site := range receipt.Sites {
		s.line("", "Site %s: %s", site.Site, budgetLabel(site.BansLeft, site.Bans, site.Until))
	}
}

func budgetLabel(left, bans int, raisedUntil time.Time) string {
	label := "budget " + strconv.Itoa(left) + " of " + strconv.Itoa(bans) + " bans left this hour"
	if !raisedUntil.IsZero() {
		label += ", raised " + endLabel(raisedUntil, time.Now())
	}
	return label
}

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
