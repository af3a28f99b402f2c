package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/xdp"
)

func newXDPCommand(e env) *cobra.Command {
	status := onInterface(&cobra.Command{
		Use:     "status [INTERFACE]",
		Short:   "Show what the kernel holds and has dropped, whether or not levee is running",
		Example: "  levee xdp status eth0",
	}, func(settings config.XDP) error {
		s, err := xdp.Inspect(settings)
		if err != nil {
			return err
		}
		if s.Paused {
			s.Mode += ", paused"
		}
		_, err = fmt.Fprintf(e.stdout, "Interface:        %s (%s)\nBans:             %d\nAllowed prefixes: %d\n"+
			"Packets dropped:  %d by bans, %d by limits on SYNs\nSYNs in excess:   %d by address, %d by network, %d overall\n",
			s.Interface, s.Mode, s.InForce, s.Allowed, s.BanDrops, s.SYNDrops, s.AddressExcess, s.NetworkExcess, s.OverallExcess)
		return err
	})
	detach := onInterface(&cobra.Command{
		Use:   "detach [INTERFACE]",
		Short: "Remove levee's packet filter and its bans from the kernel",
		Long: `Remove levee's packet filter and its bans from the kernel.

They stay there when levee stops, so that a restart leaves no gap. Stop levee before you detach.
The decisions themselves are kept, and the next levee run --xdp puts them back.`,
		Example: "  levee xdp detach eth0",
	}, func(settings config.XDP) error {
		message := fmt.Sprintf("Removed levee's packet filter from %s.", settings.Interface)
		if err := xdp.Detach(settings); errors.Is(err, xdp.ErrNotAttached) {
			message = err.Error()
		} else if err != nil {
			return err
		}
		_, err := fmt.Fprintln(e.stdout, message)
		return err
	})
	pause := newKernelSwitchCommand(e, "pause", "Stop all dropping at once, whether or not levee is running", true)
	resume := newKernelSwitchCommand(e, "resume", "Undo levee xdp pause", false)
	return newGroup("xdp", "Inspect, pause or remove the bans in the kernel", status, pause, resume, detach)
}

func newKernelSwitchCommand(e env, name, short string, paused bool) *cobra.Command {
	return onInterface(&cobra.Command{Use: name + " [INTERFACE]", Short: short}, func(settings config.XDP) error {
		if err := xdp.Pause(settings, paused); err != nil {
			return err
		}
		state := "drops banned clients' packets again"
		if paused {
			state = "drops nothing until levee xdp resume; a gate goes on enforcing"
		}
		_, err := fmt.Fprintf(e.stdout, "The filter on %s %s.\n", settings.Interface, state)
		return err
	})
}

// onInterface has a command work on the interface that its argument names, or else the config.
func onInterface(cmd *cobra.Command, work func(config.XDP) error) *cobra.Command {
	var path string
	cmd.Flags().StringVar(&path, "config", "", "read xdp.interface and xdp.pin_dir from this YAML `FILE`")
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd, "config"); err != nil {
			return err
		}
		settings, err := config.Needs{}.Load(path, checkInput)
		if err != nil {
			return err
		}
		x := settings.XDP
		if len(args) > 0 {
			x.Interface = args[0]
		} else if x.Interface == "" {
			return usageErrorf("name an interface, such as eth0, or a config that has xdp.interface")
		}
		if err := config.CheckInterface(x.Interface); err != nil {
			return usageError{err}
		}
		return work(x)
	}
	return cmd
}
