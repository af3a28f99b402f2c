package main

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
)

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
