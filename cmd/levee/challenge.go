package main

import (
	"cmp"
	"context"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
)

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
