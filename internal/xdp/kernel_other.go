//go:build !linux

package xdp

import (
	"errors"
	"fmt"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/xdp/internal/filter"
)

var errNotLinux = fmt.Errorf("dropping packets in the kernel needs Linux: %w", errors.ErrUnsupported)

func attach(config.XDP, filter.Capacity) (*attachment, error) { return nil, errNotLinux }
func detach(config.XDP) (bool, error)                         { return false, errNotLinux }
func setPaused(config.XDP, bool) (bool, error)                { return false, errNotLinux }

func inspect(config.XDP) (*filter.State, [filter.NumLists]int, error) {
	return nil, [filter.NumLists]int{}, errNotLinux
}

// Probe asks the kernel what [Open] would meet.
func Probe(config.XDP) (Prospects, error) { return Prospects{}, errNotLinux }
