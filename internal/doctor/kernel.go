package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/xdp"
)

const nftablesMode = "nftables"

func (e *exam) checkKernel(_ context.Context, r *report) {
	x := &e.settings.XDP
	if x.Interface == "" {
		r.on("kernel", "").skip("levee drops no packets without --xdp")
		return
	}
	s, own := r.on("kernel.interface", x.Interface), ""
	levee, unanswered := e.running()
	if levee != nil && levee.status.Kernel != nil && levee.status.Kernel.Interface == x.Interface {
		own = levee.status.Kernel.Mode
	}
	p, err := xdp.Probe(*x)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		s.fail("leave out --xdp", "%v", err)
		return
	case err != nil:
		s.fail("give --xdp a name from ip link; a container needs the host's network", "there is no such interface")
		return
	case p.InUse && own == "" && unanswered == nil:
		s.fail("stop that levee, or name its data folder with --data", "another levee looks after its packet filter")
	case !p.Up:
		s.warn("ip link set "+x.Interface+" up, or give --xdp the interface that clients reach", "it is down")
	default:
		s.ok("it is up, on Linux %s", p.Release)
	}
	e.checkReplyPorts(r.on("kernel.ports", x.Interface), p.LocalPorts)
	if own != "" && p.Privilege != nil {
		r.on("kernel.capabilities", "").ok("the running levee filters in the mode %s, with capabilities that this command lacks", own)
		return
	}
	checkFilters(r, x, &p)
}

func checkFilters(r *report, x *config.XDP, p *xdp.Prospects) {
	const grant = "run levee as root, or give it %s: AmbientCapabilities= in systemd, or --cap-add in Docker"
	table := r.on("kernel.nftables", x.Interface)
	switch denied := errors.Is(p.NFTables, os.ErrPermission); {
	case x.Mode == nftablesMode && denied:
		r.on("kernel.capabilities", "").fail(fmt.Sprintf(grant, "CAP_NET_ADMIN"), "%v", p.NFTables)
		return
	case x.Mode != nftablesMode:
		if works := checkXDP(r, x, p, fmt.Sprintf(grant, "CAP_NET_ADMIN, CAP_BPF and CAP_PERFMON")); works || denied || x.Mode != config.XDPAuto {
			return
		}
	}
	if p.NFTables != nil {
		table.fail("modprobe nf_tables, or use a kernel with CONFIG_NF_TABLES_NETDEV", "%v", p.NFTables)
	} else {
		table.ok("nftables answers, and levee will filter by it")
	}
}

// checkXDP reports whether nothing stands in its way.
func checkXDP(r *report, x *config.XDP, p *xdp.Prospects, grant string) bool {
	works, result, instead := true, Failure, ""
	if x.Mode == config.XDPAuto && p.NFTables == nil {
		result, instead = Warning, "; levee falls back to nftables, which is slower"
	}
	judge := func(s subject, obstacle error, remedy, otherwise string) {
		if obstacle == nil {
			s.ok("%s", otherwise)
			return
		}
		works = false
		s.say(result, remedy+"; or set xdp.mode to nftables", "%v%s", obstacle, instead)
	}
	judge(r.on("kernel.capabilities", ""), p.Privilege, grant, "the process has those that XDP needs")
	judge(r.on("kernel.bpffs", x.PinDir), p.PinDir, "mount -t bpf bpf "+shellWord(filepath.Dir(x.PinDir))+", or in a container share the host's /sys/fs/bpf",
		"it is on a BPF file system")
	if p.Privilege != nil {
		return false
	}
	judge(r.on("kernel.version", p.Release), p.Program, "upgrade to Linux 5.13 or later, and let any seccomp profile pass the bpf system call", "the verifier accepts levee's program")
	s := r.on("kernel.xdp", x.Interface)
	if p.Attached != "" && x.Mode != config.XDPAuto && x.Mode != p.Attached {
		s.fail("stop levee, and run levee xdp detach "+x.Interface, "levee's program is attached in %s mode, and xdp.mode is %s", p.Attached, x.Mode)
		return false
	}
	state := "no XDP program is attached"
	if p.Attached != "" {
		state = "levee's program is attached, in " + p.Attached + " mode"
	}
	judge(s, p.Device, "remove any program that ip link show "+x.Interface+" lists, or give --xdp another interface", state)
	return works
}

// checkReplyPorts says nothing unless the gate's port is among those to which packets pass as replies.
func (e *exam) checkReplyPorts(s subject, local [2]uint16) {
	port, _ := strconv.Atoi(portOf(e.settings.Gate.Listen))
	if port > 0 && port >= int(local[0]) && port <= int(local[1]) && !slices.Contains(e.settings.XDP.Ports, port) {
		s.warn(fmt.Sprintf("list %d in xdp.ports", port),
			"ip_local_port_range (%d to %d) covers the gate's port, so a banned client's open connections pass as replies", local[0], local[1])
	}
}
