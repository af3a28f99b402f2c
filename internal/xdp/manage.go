package xdp

import (
	"errors"
	"fmt"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/xdp/internal/filter"
)

// Errors that callers can tell apart.
var (
	// ErrNotAttached says that the interface has no filter of levee's.
	ErrNotAttached = errors.New("levee has no packet filter there")
	// ErrInUse says that a running levee looks after the interface.
	ErrInUse = errors.New("a running levee looks after its packet filter; stop that first")
)

// Detach removes all that levee has in the kernel for an interface. A running levee would only put it back, so that is [ErrInUse].
func Detach(settings config.XDP) error {
	found, err := detach(settings)
	return outcome(settings, found, err)
}

// Pause stops all dropping on an interface at once, or lets it go on. The switch is in the kernel, so it works
// whether or not levee is running, and holds across restarts. Bans go on being written, and expiring.
func Pause(settings config.XDP, paused bool) error {
	found, err := setPaused(settings, paused)
	return outcome(settings, found, err)
}

// Inspect reads an interface's filter from the kernel alone. It leaves out what only a running levee knows:
// Why, Wanted, Overflow, and all about reconciliation. InForce counts the unexpired bans.
func Inspect(settings config.XDP) (Status, error) {
	state, live, err := inspect(settings)
	if err := outcome(settings, state != nil, err); err != nil {
		return Status{}, err
	}
	status := statusOf(settings.Interface, *state)
	status.InForce, status.Allowed = live[filter.Addresses]+live[filter.Networks], live[filter.Allowed]
	return status, nil
}

func outcome(settings config.XDP, found bool, err error) error {
	if err == nil && !found {
		err = fmt.Errorf("%w, by the pins in %s; a levee with another xdp.pin_dir needs its config named", ErrNotAttached, settings.PinDir)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", settings.Interface, err)
	}
	return nil
}
