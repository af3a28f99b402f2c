package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
)

// serviceConfig is the installed service's. Tests empty it, so that none gives orders to a real levee.
var serviceConfig = "/etc/levee/levee.yaml"

const serviceDataDir = "/var/lib/levee"

// aimAtService gives a command the installed service's --config and --data, unless it was told of another levee.
func aimAtService(cmd *cobra.Command, args []string) error {
	flags := cmd.Flags()
	if !mayMeanService(cmd, args) || slices.ContainsFunc([]string{"config", "data", "admin", "kafka"}, flags.Changed) {
		return nil
	}
	dataDir, installed := readServiceDataDir()
	if !installed || prefersOwnFolder(cmd.Context(), dataDir) {
		return nil
	}
	if flags.Lookup("data") == nil {
		return flags.Set("config", serviceConfig)
	}
	return errors.Join(flags.Set("config", serviceConfig), flags.Set("data", dataDir))
}

// mayMeanService is false for a command that starts a levee or works on files, whose result must not depend on the host.
func mayMeanService(cmd *cobra.Command, args []string) bool {
	if cmd.Flags().Lookup("config") == nil {
		return false
	}
	switch strings.Fields(cmd.CommandPath())[1] {
	case "run", "ship", "replay", "parse", "eval", "simulate", "payload", "kafka", "clickhouse":
		return false
	case "config", "tune", "backtest", "xdp":
		return len(args) == 0
	case "doctor":
		// Any flag of levee run describes another levee, which would not read the service's config.
		return cmd.Flags().NFlag() == 0 || cmd.Flags().NFlag() == 1 && cmd.Flags().Changed("output")
	}
	return true
}

// readServiceDataDir bears any mistake in the config, which must not keep an operator from the levee that is running.
func readServiceDataDir() (dataDir string, installed bool) {
	data, err := os.ReadFile(serviceConfig)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false
	}
	var file struct {
		DataDir string `yaml:"data_dir"`
	}
	_ = yaml.Unmarshal(data, &file)
	if dataDir = cmp.Or(file.DataDir, serviceDataDir); !filepath.IsAbs(dataDir) {
		dataDir = filepath.Join(filepath.Dir(serviceConfig), dataDir)
	}
	return dataDir, true
}

// prefersOwnFolder reports whether the default data folder is here, and is more than a leftover beside a running service.
func prefersOwnFolder(ctx context.Context, service string) bool {
	own := config.Default().DataDir
	if _, err := os.Stat(own); err != nil {
		return false
	}
	if _, err := admin.Locate(ctx, own); !errors.Is(err, admin.ErrNotRunning) {
		return true
	}
	_, err := admin.Locate(ctx, service)
	return err != nil
}
