package main

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/levee/levee/internal/compat/fixture"
)

func TestCommandsFixture(t *testing.T) {
	var items []string
	var list func(*cobra.Command)
	list = func(cmd *cobra.Command) {
		items = append(items, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				items = append(items, strings.TrimSuffix(cmd.CommandPath()+" --"+flag.Name+" -"+flag.Shorthand, " -"))
			}
		})
		for _, below := range cmd.Commands() {
			if !below.Hidden {
				list(below)
			}
		}
	}
	list(newRootCommand(env{stdout: io.Discard, stderr: io.Discard}))
	fixture.Promised(t, "commands", items)
}
