package xdp

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/testenv/netns"
	"github.com/levee/levee/schemas"
)

func (r *rig) expectMode(mode, because string) {
	r.t.Helper()
	if s := r.Status(); s.Mode != mode || !strings.Contains(s.Why, because) || (because == "") != (s.Why == "") {
		r.t.Errorf("the mode is %s (%s), want %s (%s)", s.Mode, s.Why, mode, because)
	}
}

func TestAutoTakesTheFastestModeAndSaysWhy(t *testing.T) {
	for _, c := range []struct {
		name, mode, because string
		prepare             func(*rig)
	}{
		{"a veth", "native", "", func(*rig) {}},
		{"jumbo frames", "native", "", func(r *rig) {
			r.check(errors.Join(r.Server.IP("link set mtu 9000 dev "+netns.ServerDevice), r.Client.IP("link set mtu 9000 dev "+netns.ClientDevice)))
		}},
		{"a bridge with a dot in its name", "generic", "the driver of levee.bridge does not support it", func(r *rig) {
			r.check(r.Server.IP("link add levee.bridge up type bridge"))
			r.settings.XDP.Interface = "levee.bridge"
		}},
		{"a tunnel", "nftables", "does not carry Ethernet frames", func(r *rig) {
			if err := r.Server.IP("tuntap add levee-tunnel mode tun"); err != nil {
				testenv.Skip(r.t, err.Error())
			}
			r.settings.XDP.Interface = "levee-tunnel"
		}},
		{"no BPF file system", "nftables", "mount -t bpf", func(r *rig) { r.settings.XDP.PinDir = r.t.TempDir() }},
		{"another program", "nftables", "already has an XDP program", func(r *rig) {
			r.start()
			r.settings.XDP.PinDir += "-other"
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, config.XDPAuto)
			c.prepare(r)
			r.start(r.ban(abuser, time.Hour))
			if r.expectMode(c.mode, c.because); r.settings.XDP.Interface == netns.ServerDevice {
				r.drops(abuser)
			}
			r.stop()
			r.check(r.detach())
		})
	}
}

// keepCapabilities takes all others from the calling thread.
func keepCapabilities(capabilities ...int) error {
	var sets [2]unix.CapUserData
	for _, capability := range capabilities {
		sets[capability/32].Effective |= 1 << (capability % 32)
		sets[capability/32].Permitted |= 1 << (capability % 32)
	}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}

func TestMissingCapabilitiesAreNamed(t *testing.T) {
	with := func(capabilities ...int) (*rig, error) {
		r := newRig(t, config.XDPAuto)
		return r, r.Server.Do(func() (err error) {
			if err = keepCapabilities(capabilities...); err == nil {
				r.Enforcer, err = Open(Options{Settings: r.settings})
			}
			if err == nil {
				r.Reset([]*schemas.Decision{r.ban(abuser, time.Hour)})
				r.step()
			}
			return err
		})
	}
	if _, err := with(); !errors.Is(err, os.ErrPermission) || !strings.Contains(err.Error(), "lacks CAP_NET_ADMIN, CAP_BPF, CAP_PERFMON") {
		t.Errorf("with none: %v", err)
	}
	r, err := with(unix.CAP_NET_ADMIN)
	r.check(err)
	r.expectMode("nftables", "lacks CAP_BPF, CAP_PERFMON")
	r.drops(abuser)

	r, err = with(unix.CAP_NET_ADMIN, unix.CAP_BPF, unix.CAP_PERFMON)
	r.check(err)
	r.expectMode("native", "")
	r.drops(abuser)
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	r := newRig(t, "native")
	r.start()
	pins := r.settings.XDP.PinDir
	for want, change := range map[string]func(*config.XDP){
		"no such network interface":  func(x *config.XDP) { x.Interface = "levee-absent" },
		"not the name of a network":  func(x *config.XDP) { x.Interface = "../levee" },
		"run levee xdp detach first": func(x *config.XDP) { x.Mode = "generic" },
		"not on a BPF file system":   func(x *config.XDP) { x.PinDir = t.TempDir() },
	} {
		before := r.settings.XDP
		change(&r.settings.XDP)
		if err := r.tryOpen(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		r.settings.XDP = before
	}

	other := newRig(t, "native")
	other.settings.XDP.PinDir = pins
	for _, err := range []error{other.tryOpen(), other.detach()} {
		if err == nil || !strings.Contains(err.Error(), "another network namespace") {
			t.Errorf("with the pins of another namespace: %v", err)
		}
	}
}

func TestUpgradesLeaveNoGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, "native")
	ban, folder := r.ban(abuser, time.Hour), filepath.Join(r.settings.XDP.PinDir, netns.ServerDevice)
	r.start(ban)
	restart := func() {
		t.Helper()
		r.put(r.ban(neighbour, time.Hour))
		r.drops(neighbour)
		r.start(ban)
		// Only the new filter can have lifted this.
		r.passes(neighbour)
	}
	r.watchFor(abuser, func() {
		r.settings.XDP.MaxAddresses *= 2
		restart()

		r.check(os.Rename(filepath.Join(folder, "v1"), filepath.Join(folder, "v0")))
		restart()
		if _, err := os.Stat(filepath.Join(folder, "v0")); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the earlier layout: %v", err)
		}
		for _, r.mode = range []string{"nftables", "generic"} {
			r.settings.XDP.Mode = r.mode
			restart()
		}

		r.check(os.RemoveAll(r.settings.XDP.PinDir))
		r.settle(r.reconcile)
		r.stop()
	})
	r.pause(true)
	r.mode, r.settings.XDP.Mode = "nftables", "nftables"
	r.start(ban)
	r.passes(abuser)
}

func TestAFlushedRulesetIsRebuilt(t *testing.T) {
	t.Parallel()
	r, program := newRig(t, "nftables"), testenv.Need(t, "nft")
	nft := func(args ...string) (output []byte) {
		err := r.Server.Do(func() (err error) {
			output, err = exec.Command(program, args...).CombinedOutput()
			return err
		})
		if err != nil {
			t.Fatalf("nft %s: %v: %s", args, err, output)
		}
		return output
	}
	r.settings.XDP.SYN.Mode = config.On
	r.start(r.ban(abuser, time.Hour), r.ban("2001:db8::/32", time.Hour))
	if listing := string(nft("list", "ruleset")); !strings.Contains(listing, abuser+" timeout") {
		t.Errorf("nft shows no ban in:\n%s", listing)
	}
	nft("flush", "ruleset")
	r.passes(abuser)
	r.settle(r.everyTick)
	r.drops(abuser, abuser6)

	r.pause(true)
	r.settle(r.everyTick)
	nft("flush", "ruleset")
	r.settle(r.everyTick)
	r.passes(abuser)
}
