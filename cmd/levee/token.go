package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/config"
)

func newTokenCommand(e env) *cobra.Command {
	return newGroup("token", "Manage the named tokens of the API", newTokenAddCommand(e),
		newRemoveCommand(e, "token", (*access.Accounts).RemoveToken),
		newListCommand(e, "token", func(accounts *access.Accounts) [][]string {
			rows := [][]string{{"NAME", "ROLE", "CREATED", "EXPIRES"}}
			for _, token := range accounts.Tokens {
				expires := "never"
				if !token.Expires.IsZero() {
					expires = utcStamp(token.Expires)
				}
				rows = append(rows, []string{token.Name, string(token.Role), utcStamp(token.Created), expires})
			}
			return rows
		}))
}

func newTokenAddCommand(e env) *cobra.Command {
	var flags accountFlags
	var role, life string
	cmd := flags.add(&cobra.Command{
		Use: "add NAME", Short: "Make a token, and print it this once", Args: oneName,
		Example: "  levee token add dashboard --role viewer --for 90d > dashboard.token",
		RunE: func(cmd *cobra.Command, args []string) error {
			holder, err := newHolder(args[0], role)
			if err != nil {
				return err
			}
			var expires time.Time
			if cmd.Flags().Changed("for") {
				length, err := config.ParseDuration(life)
				if err != nil || length < time.Minute {
					return usageErrorf("--for: %.40q is not a minute or more, such as 90d", life)
				}
				expires = holder.Created.Add(length)
			}
			token, text := access.NewToken(holder, expires)
			err = flags.edit(e, func(accounts *access.Accounts) (string, error) {
				accounts.Tokens = append(accounts.Tokens, token)
				return fmt.Sprintf("Added the token %s, with the role %s.", holder.Name, holder.Role), nil
			})
			if err == nil {
				fmt.Fprintln(e.stdout, text)
				fmt.Fprintf(e.stderr, "The token has the role %s. levee keeps only its hash, so store it now.\n", holder.Role)
			}
			return err
		},
	})
	cmd.Flags().StringVar(&role, "role", string(access.Viewer), "its `ROLE`: viewer, admin, or peer, which reads only the exported bans")
	cmd.Flags().StringVar(&life, "for", "", "let it expire after this `DURATION` (default: never)")
	return cmd
}
