package main

import (
	_ "embed"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/archive"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/gateconfig"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/termtext"
)

// configSchema is a copy that "make generate" keeps up to date, since embed cannot reach into docs.
//
//go:embed config.schema.json
var configSchema string

func newConfigCommand(e env) *cobra.Command {
	return newGroup("config", "Check a config file, or print its JSON Schema", newConfigCheckCommand(e), &cobra.Command{
		Use:     "schema",
		Short:   "Print the config's JSON Schema, for editors and CI",
		Example: "  levee config schema > levee.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprint(e.stdout, configSchema)
			return err
		},
	})
}

func newConfigCheckCommand(e env) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Report every mistake in a config file, with its line",
		Long: `Report every mistake in a config file, with its line.

The file is read as "levee run" reads it, so the secrets, the crawler ranges and the
fallbacks that it points to must be there too.`,
		Example: "  levee config check /etc/levee/levee.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 1 {
				if path != "" {
					return usageErrorf("name the file once: as an argument or with --config")
				}
				path = args[0]
			}
			if path == "" {
				return usageErrorf("name the config file to check")
			}
			settings, err := config.Load(path, checkInput)
			if problems, ok := errors.AsType[config.Problems](err); ok {
				return fmt.Errorf("%s is not valid:\n%w", path, problems)
			} else if err != nil {
				return err
			}
			if err := errors.Join(gateconfig.CheckPayload(&settings, path), gateconfig.CheckFallbacks(&settings, path), gateconfig.CheckFeeds(&settings, path)); err != nil {
				return fmt.Errorf("%s is not valid:\n%w", path, err)
			}
			if err := useClickHouse(&settings, ""); err != nil {
				return err
			}
			if err := archive.CheckHolders(&settings.Archive); err != nil {
				return err
			}
			if _, err := pipeline.CrawlerRanges(&settings); err != nil {
				return err
			}
			_, err = fmt.Fprintf(e.stdout, "%s is valid.\n", termtext.Clean(path))
			return err
		},
	}
	cmd.Flags().StringVar(&path, "config", "", "the YAML `FILE` to check")
	return cmd
}
