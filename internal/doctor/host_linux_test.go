package doctor

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/testenv/netns"
	"github.com/levee/levee/internal/xdp"
)

// within runs a check on a thread of its own in the namespace, after prepare has changed that thread.
func (c *clinic) within(ns *netns.Namespace, prepare func() error, options Options, check func(*exam, context.Context, *report)) (o outcome) {
	c.Helper()
	c.must(ns.Do(func() (err error) {
		if prepare != nil {
			err = prepare()
		}
		o = c.alone(options, check)
		return err
	}))
	return o
}

func keeping(capabilities ...int) func() error {
	return func() error {
		var sets [2]unix.CapUserData
		for _, capability := range capabilities {
			sets[capability/32].Effective |= 1 << (capability % 32)
			sets[capability/32].Permitted |= 1 << (capability % 32)
		}
		return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	}
}

func TestKernel(t *testing.T) {
	c, pair := newClinic(t), testenv.Network(t)
	pins := filepath.Join(pair.BPFFS, "levee")
	options := func(mode, pinDir string) Options {
		return c.options("enforce: ban\nxdp: {interface: %s, mode: %s, pin_dir: %q, max_addresses: 8, max_networks: 8}", netns.ServerDevice, mode, pinDir)
	}
	kernel := func(prepare func() error, options Options) outcome {
		return c.within(pair.Server, prepare, options, (*exam).checkKernel)
	}

	kernel(nil, options("auto", pins)).troubles(0).has(OK, "kernel.version", "verifier accepts", "").has(OK, "kernel.xdp", "no XDP program", "")
	kernel(nil, options("nftables", c.dir)).troubles(0).has(OK, "kernel.nftables", "", "")
	err := pair.Server.Do(func() error { _, err := xdp.Inspect(options("auto", pins).Settings.XDP); return err })
	if left, _ := os.ReadDir(pins); !errors.Is(err, xdp.ErrNotAttached) || len(left) > 0 {
		t.Errorf("the checks left a filter (%v) or pins (%v)", err, left)
	}

	kernel(nil, c.options("xdp: {interface: nosuch0}")).troubles(1).has(Failure, "kernel.interface", "no such interface", "ip link")
	kernel(nil, options("auto", c.path("bpf/levee"))).troubles(1).has(Warning, "kernel.bpffs", "falls back to nftables", "mount -t bpf bpf "+c.path("bpf"))
	kernel(nil, options("native", c.path("bpf/levee"))).troubles(1).has(Failure, "kernel.bpffs", "not on a BPF file system", "mount -t bpf")
	kernel(keeping(), options("auto", pins)).has(Failure, "kernel.capabilities", "lacks CAP_NET_ADMIN, CAP_BPF, CAP_PERFMON", "AmbientCapabilities")
	kernel(keeping(), options("nftables", pins)).troubles(1).has(Failure, "kernel.capabilities", "lacks CAP_NET_ADMIN", "--cap-add")
	kernel(keeping(unix.CAP_NET_ADMIN), options("auto", pins)).has(Warning, "kernel.capabilities", "lacks CAP_BPF, CAP_PERFMON; levee falls back", "").has(OK, "kernel.nftables", "", "")
	gate := options("auto", pins)
	gate.Settings.Gate.Listen = ":40000"
	kernel(nil, gate).troubles(1).has(Warning, "kernel.ports", "pass as replies", "list 40000 in xdp.ports")

	foreign := attachForeign(c, pair.Server)
	kernel(nil, options("auto", pins)).troubles(1).has(Warning, "kernel.xdp", "already has an XDP program", "ip link show")
	kernel(nil, options("generic", pins)).troubles(1).has(Failure, "kernel.xdp", "already has an XDP program", "xdp.mode to nftables")
	c.must(errors.Join(foreign.Detach(), foreign.Close()))

	var own *xdp.Enforcer
	settings := options("generic", pins).Settings
	c.must(pair.Server.Do(func() (err error) {
		own, err = xdp.Open(xdp.Options{Settings: &settings, Log: slog.New(slog.DiscardHandler), Now: time.Now})
		return err
	}))
	kernel(nil, options("generic", pins)).troubles(1).has(Failure, "kernel.interface", "another levee", "stop that levee")
	c.must(own.Close())
	kernel(nil, options("auto", pins)).troubles(0).has(OK, "kernel.xdp", "levee's program is attached, in generic mode", "")
	kernel(nil, options("native", pins)).troubles(1).has(Failure, "kernel.xdp", "attached in generic mode", "levee xdp detach")

	c.must(pair.Server.IP("link set " + netns.ServerDevice + " down"))
	kernel(nil, options("auto", pins)).has(Warning, "kernel.interface", "down", "ip link set")
}

func attachForeign(c *clinic, ns *netns.Namespace) (attached link.Link) {
	const pass = 2
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.XDP, License: "MIT", Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, pass), asm.Return()}})
	c.must(err)
	defer program.Close()
	c.must(ns.Do(func() error {
		device, err := net.InterfaceByName(netns.ServerDevice)
		if err == nil {
			attached, err = link.AttachXDP(link.XDPOptions{Program: program, Interface: device.Index, Flags: link.XDPGenericMode})
		}
		return err
	}))
	return attached
}

func TestRightsAndSpace(t *testing.T) {
	const nobody = 65534
	c, ns := newClinic(t), testenv.Network(t).Server
	c.must(errors.Join(os.Chmod(filepath.Dir(c.dir), 0o755), os.Chmod(c.dir, 0o755)))
	asNobody := func() error { return unix.Setfsuid(nobody) }
	options := c.options(tailed + "gate: {listen: '127.0.0.1:80'}")

	tail := func(e *exam, _ context.Context, r *report) { e.checkTail(r, e.settings.Sources.Tail[0]) }
	c.within(ns, asNobody, options, tail).troubles(1).has(Failure, "log.source", "permission denied", "the group adm")
	c.within(ns, asNobody, options, (*exam).checkData).troubles(1).has(Failure, "data.folder", "cannot write to "+c.dir, "mkdir -p "+c.path("data"))
	c.within(ns, keeping(), options, (*exam).checkListeners).troubles(1).has(Failure, "listen", "may not listen", "CAP_NET_BIND_SERVICE")
	c.within(ns, nil, c.options("gate: {listen: '192.0.2.77:8080'}"), (*exam).checkListeners).troubles(1).has(Failure, "listen", "assign", "ip address")

	c.write("data/lock", "")
	c.must(os.Chown(c.path("data"), nobody, nobody))
	c.within(ns, asNobody, options, (*exam).checkData).has(Failure, "data.folder", "data/lock: permission denied", "chown -R")
	c.alone(options, (*exam).checkData).has(Warning, "data.folder", "ran as root", "sudo -u '#65534'")
	asAnother := func() error { return unix.Setfsuid(nobody - 1) }
	c.within(ns, asAnother, options, (*exam).checkData).troubles(1).has(Failure, "data.folder", "cannot write", "sudo -u '#65534'")

	for size, result := range map[string]Result{"size=8m": Failure, "size=100m": Warning} {
		smallDisk := func() error {
			if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
				return err
			}
			if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
				return err
			}
			return unix.Mount("tmpfs", c.path("data"), "tmpfs", 0, size)
		}
		c.within(ns, smallDisk, options, (*exam).checkData).has(result, "data.space", "MiB are free", "leave 512 MiB free")
	}
}

func TestACheckThatHeedsNoLimitIsLeftBehind(t *testing.T) {
	c := newClinic(t)
	pipe := c.path("ranges.csv")
	c.must(unix.Mkfifo(pipe, 0o600))
	options := c.options(tailed + "crawlers: {ranges_file: ranges.csv}")
	options.Limit = time.Second
	c.examine(options).has(Failure, "config", "did not finish within 1s", "hung")
	writer, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	c.must(err)
	writer.Close()
}
