package xdp

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/xdp/internal/bpf"
	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/internal/xdp/internal/nft"
)

func attach(x config.XDP, capacity filter.Capacity) (a *attachment, err error) {
	if err = checkInterface(x.Interface); err != nil {
		return nil, err
	}
	held, err := lock(x.Interface)
	if err == nil {
		if a, err = openFastest(x, capacity); err != nil {
			held.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("filter packets on %s: %w", x.Interface, err)
	}
	a.lock, a.localPorts = held, localPorts
	return a, nil
}

func checkInterface(name string) error {
	if err := config.CheckInterface(name); err != nil {
		return err
	}
	if _, err := net.InterfaceByName(name); err != nil {
		return fmt.Errorf("filter packets on %s: %w; ip link lists the interfaces", name, errors.Unwrap(err))
	}
	return nil
}

// checkVersion looks at both kinds of filter, since either may take the other's place.
func checkVersion(x config.XDP) error {
	if err := compat.PacketFilter.Check(max(bpf.Version(x.PinDir, x.Interface), nft.Version(x.Interface))); err != nil {
		return fmt.Errorf("the filter in the kernel was %w", err)
	}
	return nil
}

// openFastest also carries a pause over from the other kind of filter.
func openFastest(x config.XDP, capacity filter.Capacity) (*attachment, error) {
	if err := checkVersion(x); err != nil {
		return nil, err
	}
	mode, passedOver := filter.Mode(x.Mode), error(nil)
	a := &attachment{why: "xdp.mode asks for it"}
	if mode != filter.NFTables {
		modes := []filter.Mode{mode}
		if x.Mode == config.XDPAuto {
			modes, a.why = []filter.Mode{filter.Native, filter.Generic}, ""
		}
		program, slower, err := bpf.Open(bpf.Options{Device: x.Interface, PinDir: x.PinDir, Modes: modes, Capacity: capacity})
		if err == nil {
			if slower != nil {
				a.why = oneLine(slower)
			}
			a.Filter, a.retire = program, func() error { _, err := nft.Remove(x.Interface); return err }
			earlier, _, _ := nft.Inspect(x.Interface) // retire reports a table that cannot be reached.
			return a.inherit(x, earlier)
		}
		if x.Mode != config.XDPAuto {
			return nil, err
		}
		passedOver, a.why = err, oneLine(err)
	}
	table, err := nft.Open(x.Interface, capacity)
	if err != nil {
		return nil, errors.Join(passedOver, err)
	}
	a.Filter, a.retire = table, func() error { _, err := bpf.Remove(x.PinDir, x.Interface); return err }
	earlier, _, _ := bpf.Inspect(x.PinDir, x.Interface)
	return a.inherit(x, earlier)
}

func (a *attachment) inherit(x config.XDP, earlier *filter.State) (*attachment, error) {
	if earlier != nil && earlier.Paused {
		if _, err := setPaused(x, true); err != nil {
			return nil, errors.Join(err, a.Close())
		}
	}
	return a, nil
}

func localPorts() (ports [2]uint16, err error) {
	text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if err == nil {
		_, err = fmt.Sscan(string(text), &ports[0], &ports[1])
	}
	if err != nil {
		return ports, fmt.Errorf("read the range of local ports: %w", err)
	}
	return ports, nil
}

// mayManage checks the name, since it becomes part of a path.
func mayManage(x config.XDP) error {
	if err := config.CheckInterface(x.Interface); err != nil {
		return err
	}
	return filter.CheckPrivilege(filter.NFTables)
}

func detach(x config.XDP) (bool, error) {
	if err := mayManage(x); err != nil {
		return false, err
	}
	held, err := lock(x.Interface)
	if err != nil {
		return false, err
	}
	defer held.Close()
	program, programErr := bpf.Remove(x.PinDir, x.Interface)
	table, tableErr := nft.Remove(x.Interface)
	return program || table, errors.Join(programErr, tableErr)
}

func setPaused(x config.XDP, paused bool) (bool, error) {
	if err := mayManage(x); err != nil {
		return false, err
	}
	program, programErr := bpf.SetPaused(x.PinDir, x.Interface, paused)
	table, tableErr := nft.SetPaused(x.Interface, paused)
	return program || table, errors.Join(programErr, tableErr)
}

func inspect(x config.XDP) (state *filter.State, live [filter.NumLists]int, err error) {
	if err := mayManage(x); err != nil {
		return nil, live, err
	}
	if err := checkVersion(x); err != nil {
		return nil, live, err
	}
	if state, live, err = bpf.Inspect(x.PinDir, x.Interface); state != nil {
		return state, live, err
	}
	state, live, tableErr := nft.Inspect(x.Interface)
	if state != nil {
		err = nil
	}
	return state, live, errors.Join(err, tableErr)
}
