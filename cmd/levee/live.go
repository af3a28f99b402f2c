package main

import "github.com/spf13/cobra"

// liveCommands are the daemon and the commands that talk to it.
func liveCommands(e env) []*cobra.Command {
	return []*cobra.Command{
		newRunCommand(e), newDoctorCommand(e), newStatusCommand(e), newDecisionsCommand(e), newExplainCommand(e),
		newForgetCommand(e), newArchiveCommand(e),
		newBanCommand(e), newAllowCommand(e), newUnbanCommand(e), newReloadCommand(e),
		newPolicyCommand(e), newModelCommand(e),
	}
}
