package main

import "github.com/spf13/cobra"

// liveCommands are the daemon and the commands that talk to it.
func liveCommands(env) []*cobra.Command { return nil }
