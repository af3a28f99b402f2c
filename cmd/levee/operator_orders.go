package main

import (
	"context"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
)

const subjectHelp = `SUBJECT is an address, a network, host:NAME, user:ID or device:ID. A decision's id stands
for its subject, and a refusal's reference for the visitor who saw it. An IPv6 address
stands for its /64, and hash:HEX for the subject that has this hash in the audit.`

const siteHelp = "only on the site of this `NAME` (default: all sites)"

func newBanCommand(e env) *cobra.Command {
	return newOrderCommand(e, admin.Ban, "ban for this `DURATION`, such as 10m or 7d (default: ladder.ban_for)", &cobra.Command{
		Short: "Ban a subject for a while",
		Long: `Ban a subject for a while, in place of any earlier ban by hand.

` + subjectHelp + `
The allowlist, trusted proxies and the host's own addresses cannot be banned.`,
		Example: `  levee ban 203.0.113.7 --for 10m --reason "scraping the shop"`,
	})
}

func newAllowCommand(e env) *cobra.Command {
	return newOrderCommand(e, admin.Allow, "exempt for this `DURATION`, such as 1h or 7d (required)", &cobra.Command{
		Short: "Pardon a subject, and exempt it for a while",
		Long: `Pardon a subject, and exempt it for a while. To end that early, unban the allow's id.
For campaign:ID, each of its known members is exempted.

` + subjectHelp,
		Example: `  levee allow 198.51.100.0/24 --for 2h --reason "load test"`,
	})
}

func newUnbanCommand(e env) *cobra.Command {
	return newOrderCommand(e, admin.Unban, "", &cobra.Command{
		Short: "Lift the decisions on a subject, and clear its strikes and evidence",
		Long: `Lift the decisions on a subject, and clear its strikes and evidence.

` + subjectHelp + `
A network takes all within it along, and campaign:ID its members. The id of an allow, of
a manual ban on a network or of a route's challenge takes back that order alone.

A reference, or an address with --spare, also lets that visitor pass the decisions on
campaigns and networks, which go on holding for everyone else.`,
		Example: `  levee unban 203.0.113.7 --reason "a customer's broken script"
  levee unban 7K2M-Q9XD-41BV`,
	})
}

func newOrderCommand(e env, verb admin.Verb, forHelp string, cmd *cobra.Command) *cobra.Command {
	return withOrder(e, &operatorFlags{}, verb, forHelp, cmd)
}

func withOrder(e env, flags *operatorFlags, verb admin.Verb, forHelp string, cmd *cobra.Command) *cobra.Command {
	var order admin.Order
	cmd.Use, cmd.Args = string(verb)+" SUBJECT", oneSubject
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd, "for", "site", "author"); err != nil {
			return err
		}
		if order.Subject = args[0]; order.Author == "" {
			order.Author = systemUser()
		}
		if _, err := order.Check(verb); err != nil {
			return usageErrorf("%w", err)
		}
		return ask(e, flags, func(ctx context.Context, client *admin.Client) (admin.Receipt, error) {
			return client.Order(ctx, verb, order)
		}, showReceipt)
	}
	flags.add(cmd)
	if forHelp != "" {
		cmd.Flags().StringVar(&order.For, "for", "", forHelp)
	}
	if verb == admin.Unban {
		cmd.Flags().BoolVar(&order.Spare, "spare", false, "also let this address pass the decisions on campaigns and networks, for a day or until they end")
	}
	cmd.Flags().StringVar(&order.Site, "site", "", siteHelp)
	addSignature(cmd, &order.Author, &order.Reason)
	return cmd
}

func addSignature(cmd *cobra.Command, author, reason *string) {
	cmd.Flags().StringVar(reason, "reason", "", "`TEXT` for the audit")
	cmd.Flags().StringVar(author, "author", "", "your `NAME` in the audit (default: your user name)")
}

func systemUser() string {
	if person := os.Getenv("SUDO_USER"); person != "" {
		return person
	}
	if current, err := user.Current(); err == nil && current.Username != "" {
		return current.Username
	}
	return "uid " + strconv.Itoa(os.Getuid())
}

func showReceipt(s *screen, receipt admin.Receipt) {
	now := time.Now()
	if d := receipt.Decision; d != nil {
		now = d.Start
		s.line("", "%s", decisionLabel(d, now))
		s.enforcement("", d.ID, receipt.Layers)
	}
	if receipt.Members != nil {
		s.members(receipt.Members, now)
	}
	switch {
	case receipt.Lifted.Total > 0:
		s.line("", "Lifted:")
		s.listing(receipt.Lifted, now)
	case receipt.Decision == nil && receipt.Members == nil:
		s.line("", "Nothing on %s was there to lift.", receipt.Subject)
	}
	if s.notes(receipt.Notes); receipt.Labels > 0 {
		s.line("", "Labels kept for tuning: %d", receipt.Labels)
	}
	if len(receipt.Remaining) > 0 {
		s.line("", "Still covering %s (levee unban ID ends one):", receipt.Subject)
		s.listing(admin.Listing{First: receipt.Remaining}, now)
	}
	if len(receipt.Enforcers) == 0 && !receipt.EnforcersUnknown {
		s.line("", "It is on record, but levee knows of no enforcer to apply it; see levee status.")
	}
	s.enforcers(receipt.Enforcers)
}

func (s *screen) notes(notes []string) {
	for _, note := range notes {
		s.line("", "%s", note)
	}
}

func (s *screen) enforcers(enforcers []admin.Enforcer) {
	for _, enforcer := range enforcers {
		verdict := map[string]string{admin.Current: "Applied by", admin.Behind: "Not yet applied by", admin.Silent: "No word from"}[enforcer.State]
		s.line("", "%s %s: %s", verdict, enforcer.Name, enforcer.About)
	}
}
