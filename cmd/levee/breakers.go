package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/breakerstore"
)

func newBreakersCommand(e env) *cobra.Command {
	var flags operatorFlags
	cmd := &cobra.Command{
		Use:   "breakers",
		Short: "List the circuit breakers",
		Long:  `List the circuit breakers of this levee's gate, and those that other gates share through Redis.`,
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return ask(e, &flags, func(ctx context.Context, client *admin.Client) ([]admin.Breaker, error) { return client.Breakers(ctx) }, showBreakers)
		},
	}
	flags.add(cmd)
	return cmd
}

func newBreakerCommand(e env) *cobra.Command {
	var flags operatorFlags
	var order admin.BreakerOrder
	cmd := &cobra.Command{
		Use:   "breaker open|close|reset NAME",
		Short: "Force a circuit breaker open or closed, or reset it",
		Long: `Hold a circuit breaker open, so that its requests get 503, or closed, so that they all pass.
The order reaches every gate that shares Redis, and holds across restarts.
reset ends such an order, and has the breaker begin again closed.`,
		Example: `  levee breaker open checkout --for 20m --reason "database migration"
  levee breaker reset checkout`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return usageErrorf("breaker takes open, close or reset, and then one name; levee breakers lists them")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			verb := admin.BreakerVerb(strings.ToLower(args[0]))
			order.Name, order.Author = args[1], cmp.Or(order.Author, systemUser())
			_, err := order.Check(verb)
			if err = cmp.Or(refuseEmpty(cmd, "for", "author"), err); err != nil {
				return withRemedy(err)
			}
			var receipt admin.BreakerReceipt
			err = ask(e, &flags, func(ctx context.Context, client *admin.Client) (_ admin.BreakerReceipt, err error) {
				receipt, err = client.OrderBreaker(ctx, verb, order)
				return receipt, err
			}, showBreakerReceipt)
			if err == nil && !receipt.Here && !receipt.Shared && !receipt.Unused {
				return errors.New("the order has reached no gate")
			}
			return err
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&order.For, "for", "", "end the forced state after this `DURATION`, such as 30m (default: at the next order)")
	addSignature(cmd, &order.Author, &order.Reason)
	return cmd
}

func showBreakers(s *screen, breakers []admin.Breaker) {
	if len(breakers) == 0 {
		s.line("", "There is no circuit breaker. To have one, add it to gate.breakers.")
	}
	for i := range breakers {
		s.line("", "%s", breakerLabel(&breakers[i], time.Now()))
	}
}

func showBreakerReceipt(s *screen, receipt admin.BreakerReceipt) {
	s.line("", "%s", breakerstore.Describe(&receipt.Order))
	if receipt.Here {
		s.line("", "This levee's gate obeys it.")
	}
	if receipt.Shared {
		s.line("", "It is in Redis, so the gates that share it follow within a second.")
	}
	for _, problem := range receipt.Problems {
		s.line("Warning: ", "%s", problem)
	}
	s.notes(receipt.Notes)
}

func breakerLabel(b *admin.Breaker, now time.Time) string {
	label := b.Name + ": " + b.Standing()
	if !b.Since.IsZero() {
		label += " since " + utcStamp(b.Since)
	}
	if b.Forced != nil && !b.Forced.Until.IsZero() {
		label += ", " + endLabel(b.Forced.Until, now)
	}
	if here := b.Here; here != nil {
		if here.Concurrency > 0 {
			label += fmt.Sprintf(", now at %d at once", here.Concurrency)
		}
		label += fmt.Sprintf("; times opened: %s; requests refused: %s", comma(here.Opens), comma(here.Refused))
		if here.WouldRefuse > 0 {
			label += "; would have refused: " + comma(here.WouldRefuse)
		}
		if here.SubjectsOpen > 0 {
			label += fmt.Sprintf("; clients whose own is open: %d", here.SubjectsOpen)
		}
	}
	if b.Forced != nil {
		label += ". " + whyLabel(b.Forced.Author, b.Forced.Reason)
	}
	return label
}
