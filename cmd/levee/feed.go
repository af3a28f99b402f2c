package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/feeds"
)

func newFeedCommand(e env) *cobra.Command {
	return newGroup("feed", "Check and refresh address feeds, or export levee's bans as one",
		newFeedCheckCommand(e), newFeedRefreshCommand(e), newFeedExportCommand(e))
}

func newFeedRefreshCommand(e env) *cobra.Command {
	var flags operatorFlags
	var accept bool
	cmd := &cobra.Command{
		Use:   "refresh NAME",
		Short: "Have a running levee's gate read a feed now",
		Long: `Have a running levee's gate read a feed now. Each gate reads the feeds for itself.

A list that is empty, or far smaller or larger than before, is taken only with --accept.
Look at it with levee feed check first.`,
		Example: "  levee feed refresh drop --accept",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return ask(e, &flags, func(ctx context.Context, client *admin.Client) (admin.Feed, error) {
				return client.RefreshFeed(ctx, admin.FeedOrder{Name: args[0], Accept: accept})
			}, func(s *screen, feed admin.Feed) { s.line("", "%s", feedLabel(&feed, time.Now())) })
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&accept, "accept", false, "take the list however much it has changed")
	return cmd
}

func newFeedExportCommand(e env) *cobra.Command {
	var flags operatorFlags
	var site string
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write the enforced bans as a feed, for a cloud WAF or another levee",
		Long: `Write the bans on addresses and networks that are enforced now, less the addresses that are
exempt from them. CSV and JSON have each one's score and expiry. What feeds list is never among them.`,
		Example: "  levee feed export > bans.txt\n  levee feed export --output json --site shop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if feeds.MediaTypes[flags.output] == "" {
				return usageErrorf("--output: %.40q is not plain, csv or json", flags.output)
			}
			client, err := flags.connect(cmd.Context())
			var list []byte
			if err == nil {
				list, err = client.ExportBans(cmd.Context(), flags.output, site)
			}
			if err == nil {
				_, err = e.stdout.Write(list)
			}
			return withRemedy(err)
		},
	}
	flags.add(cmd)
	output := cmd.Flags().Lookup("output")
	flags.output, output.DefValue, output.Usage = "plain", "plain", "`FORM` of the list: plain, csv or json"
	cmd.Flags().StringVar(&site, "site", "", "only the bans that hold on the site with this `NAME` (default: on any)")
	return cmd
}
