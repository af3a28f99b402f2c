package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/actions/audit/clickhouseaudit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
)

func newClickHouseCommand(e env) *cobra.Command {
	var path string
	schema := &cobra.Command{
		Use:   "schema",
		Short: "Print the SQL that creates or upgrades the audit's tables and views",
		Long: `Print the SQL that creates or upgrades the audit's tables and views.

levee run applies it itself where it has the right to. The statements are safe to run again,
and follow the config's clickhouse section and retentions. No server is contacted.`,
		Example: "  levee clickhouse schema --config /etc/levee/levee.yaml | clickhouse client",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "config"); err != nil {
				return err
			}
			settings, err := config.Needs{}.Load(path, checkInput)
			if err != nil {
				return err
			}
			statements, err := clickhouseaudit.Schema(daemon.ClickHouseOptions(&settings))
			if err != nil {
				return fmt.Errorf("clickhouse: %w", err)
			}
			_, err = fmt.Fprintf(e.stdout, "%s;\n", strings.Join(statements, ";\n\n"))
			return err
		},
	}
	schema.Flags().StringVar(&path, "config", "", "read settings from this YAML `FILE`")
	return newGroup("clickhouse", "Print the audit's schema for ClickHouse", schema)
}

// useClickHouse lays the flag's URL, if there is one, over the settings, and checks the result.
func useClickHouse(settings *config.Config, url string) error {
	if url != "" {
		settings.ClickHouse.URL = url
	}
	if settings.ClickHouse.URL == "" {
		return nil
	}
	switch err := daemon.ClickHouseOptions(settings).Validate(); {
	case err == nil:
		return nil
	case url != "":
		return usageErrorf("--clickhouse: %w", err)
	default:
		return fmt.Errorf("the config's clickhouse section: %w", err)
	}
}

func clickHouseLabel(c *admin.ClickHouse) string {
	state := "working"
	if c.Failure != "" {
		state = "unavailable"
	}
	return fmt.Sprintf("ClickHouse is %s: %d records delivered, %d waiting in the spool (%s of %s), %d lost", state,
		c.Delivered, c.SpoolRows, humanize.IBytes(uint64(c.SpoolBytes)), humanize.IBytes(uint64(c.SpoolLimitBytes)), c.Overflowed+c.Damaged)
}
