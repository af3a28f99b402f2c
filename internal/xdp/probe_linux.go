package xdp

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/xdp/internal/bpf"
	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/internal/xdp/internal/nft"
)

// Probe asks the kernel what [Open] would meet, and attaches nothing. Its error is about the interface.
func Probe(x config.XDP) (p Prospects, err error) {
	if err := checkInterface(x.Interface); err != nil {
		return p, err
	}
	device, err := net.InterfaceByName(x.Interface)
	if err != nil {
		return p, err
	}
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		p.Release = unix.ByteSliceToString(system.Release[:])
	}
	p.Up, p.InUse = device.Flags&net.FlagUp != 0, errors.Is(checkHolder(lockName(x.Interface)), ErrInUse)
	p.LocalPorts, _ = localPorts() // Without them no port is said to pass.
	p.NFTables, p.PinDir = nft.Probe(x.Interface), bpf.CheckPinDir(x.PinDir, x.Interface)
	if p.Privilege = filter.CheckPrivilege(filter.Native); p.Privilege == nil && filter.Mode(x.Mode) != filter.NFTables {
		var attached filter.Mode
		attached, p.Device = bpf.CheckDevice(x.PinDir, device)
		p.Attached, p.Program = string(attached), bpf.CheckProgram()
	}
	return p, nil
}
