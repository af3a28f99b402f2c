package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/schemas"
)

func newSubjectCommand(e env) *cobra.Command {
	var path, dataDir string
	cmd := &cobra.Command{
		Use:   "subject SUBJECT",
		Short: "Print the hash by which the audit knows an address, user or device",
		Long: `Print the hash by which the audit knows a subject, and then its hash under each retired key.

SUBJECT is an address, a network, host:NAME, user:ID, device:ID, campaign:ID or tenant:NAME. The key
is the config's audit.hash_key, or else the one in the data folder. levee need not be running.`,
		Example: "  levee subject 203.0.113.7",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && strings.HasPrefix(args[0], "tenant:") {
				return nil
			}
			return oneSubject(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			tenant, isTenant := strings.CutPrefix(args[0], "tenant:")
			subject, err := schemas.ParseSubject(args[0])
			if err != nil && (!isTenant || tenant == "") {
				return usageErrorf("%w", err)
			}
			if err := refuseEmpty(cmd, "config", "data"); err != nil {
				return err
			}
			settings, err := config.Needs{"audit"}.Load(path, checkInput)
			if err != nil {
				return err
			}
			settings.DataDir = cmp.Or(dataDir, settings.DataDir)
			keys, _, err := daemon.ReadKeys(&settings)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s has no hash key; name levee's folder with --data, or a config that sets audit.hash_key with --config", settings.DataDir)
			} else if err != nil {
				return err
			}
			digests := keys.Digests(subject)
			if isTenant {
				digests = keys.TenantDigests(tenant)
			}
			for _, digest := range digests {
				if _, err := fmt.Fprintln(e.stdout, digest); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&path, "config", "", "read audit.hash_key and data_dir from this YAML `FILE`")
	cmd.Flags().StringVar(&dataDir, "data", "", "levee's data `DIR` (default: data_dir, or "+config.Default().DataDir+")")
	return cmd
}
