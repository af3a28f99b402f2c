package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/oplog"
)

// accountFlags find the accounts. These commands work on the file, so that no credential can make another.
type accountFlags struct {
	config, dataDir string

	cmd *cobra.Command
}

func (f *accountFlags) add(cmd *cobra.Command) *cobra.Command {
	f.cmd = cmd
	cmd.Flags().StringVar(&f.config, "config", "", "read data_dir and admin.accounts_file from this YAML `FILE`")
	cmd.Flags().StringVar(&f.dataDir, "data", "", "levee's data `DIR` (default: data_dir, or "+config.Default().DataDir+")")
	return cmd
}

func (f *accountFlags) settings() (*config.Config, error) {
	if err := refuseEmpty(f.cmd, "config", "data"); err != nil {
		return nil, err
	}
	settings, err := config.Needs{}.Load(f.config, checkInput)
	settings.DataDir = cmp.Or(f.dataDir, settings.DataDir)
	return &settings, err
}

// edit changes the accounts, and enters what the change says of itself in the operators' log.
func (f *accountFlags) edit(e env, change func(*access.Accounts) (detail string, err error)) error {
	settings, err := f.settings()
	if err != nil {
		return err
	}
	if _, err := os.Stat(settings.DataDir); errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintf(e.stderr, "No levee has run on %s yet. If yours has another data folder, name it with --data.\n", settings.DataDir)
	}
	if err := os.MkdirAll(settings.DataDir, 0o700); err != nil {
		return err
	}
	action, by := f.cmd.Parent().Name()+"/"+f.cmd.Name(), access.Operator{Name: systemUser(), By: access.Files}
	return access.EditAccounts(f.cmd.Context(), daemon.AccountsPath(settings), func(accounts *access.Accounts) error {
		detail, err := change(accounts)
		if err == nil {
			err = accounts.Check()
		}
		// The entry comes first, so that no credential is ever made off the record.
		if err == nil {
			_, err = oplog.Append(f.cmd.Context(), settings.DataDir, oplog.New(time.Now(), by, action, detail))
		}
		return err
	})
}

func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usageErrorf("%s %s takes one name, but got %d", cmd.Parent().Name(), cmd.Name(), len(args))
	}
	var err error
	args[0], err = access.ParseName(args[0])
	return err
}

func newHolder(name, role string) (access.Holder, error) {
	parsed, err := access.ParseRole(role)
	if err != nil {
		return access.Holder{}, usageErrorf("--role: %w", err)
	}
	return access.Holder{Name: name, Role: parsed, Created: time.Now().UTC().Truncate(time.Second)}, nil
}

// newRemoveCommand is for a user or a token, as kind says.
func newRemoveCommand(e env, kind string, remove func(*access.Accounts, string) bool) *cobra.Command {
	var flags accountFlags
	return flags.add(&cobra.Command{
		Use: "remove NAME", Short: "Remove a " + kind + ", and end its sessions in the console", Args: oneName,
		RunE: func(_ *cobra.Command, args []string) error {
			done := fmt.Sprintf("Removed the %s %s.", kind, args[0])
			err := flags.edit(e, func(accounts *access.Accounts) (string, error) {
				if !remove(accounts, args[0]) {
					return "", fmt.Errorf("there is no %s named %s; levee %s list shows them", kind, args[0], kind)
				}
				return done, nil
			})
			if err == nil {
				fmt.Fprintln(e.stdout, done)
			}
			return err
		},
	})
}

// newListCommand shows a table whose first row is its heading.
func newListCommand(e env, kind string, table func(*access.Accounts) [][]string) *cobra.Command {
	var flags accountFlags
	return flags.add(&cobra.Command{
		Use: "list", Short: "List the " + kind + "s", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			settings, err := flags.settings()
			if err != nil {
				return err
			}
			accounts, err := access.ReadAccounts(daemon.AccountsPath(settings))
			if err != nil {
				return err
			}
			out := newScreen(e.stdout)
			if rows := table(accounts); len(rows) > 1 {
				out.table("", rows)
			} else {
				out.line("", "%s has no %s.", daemon.AccountsPath(settings), kind)
			}
			return out.Flush()
		},
	})
}
