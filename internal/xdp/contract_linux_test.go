package xdp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv/frame"
	"github.com/levee/levee/internal/testenv/netns"
	"github.com/levee/levee/schemas"
)

const (
	abuser, neighbour   = "203.0.113.30", "203.0.113.31"
	abuser6, neighbour6 = "2001:db8:1:2::7", "2001:db8:1:3::7"
)

func TestBansDropAddressesAndNetworksUntilLifted(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		bans := []*schemas.Decision{
			r.ban(abuser, time.Hour), r.ban(abuser6, time.Hour), r.ban("198.51.100.64/27", time.Hour), r.ban("2001:db8:aa00::/41", time.Hour),
		}
		banned := []string{abuser, abuser6, "2001:db8:1:2:ffff::1", "198.51.100.64", "198.51.100.95", "2001:db8:aa7f:1::1"}
		r.start(bans[0])
		r.put(bans[1:]...)
		r.drops(banned...)
		r.passes(neighbour, neighbour6, "198.51.100.63", "198.51.100.96", "2001:db8:aa80::1")
		r.settle(r.everyTick)
		if s := r.Status(); s.Wanted != 4 || s.InForce != 4 || s.BanDrops != uint64(len(banned)) || r.inspect().InForce != 4 {
			t.Errorf("%+v", s)
		}
		for _, d := range bans {
			expectLayer(t, r.Enforcer, d, r.kernelLayer(), "")
			r.Lift(d.ID)
		}
		r.settle()
		r.passes(banned...)
		if s := r.Status(); s.Wanted+s.InForce+r.inspect().InForce != 0 {
			t.Errorf("after the lifts: %+v", s)
		}
	})
}

func TestWhatABanSpares(t *testing.T) {
	inEachMode(t, func(_ *testing.T, r *rig) {
		const local = 40000
		r.settings.XDP.SparePorts = []int{2222}
		bans := []*schemas.Decision{r.ban(abuser, time.Hour), r.ban(abuser6, time.Hour)}
		r.start(bans...)
		for _, from := range []string{abuser, abuser6} {
			r.expectFrames(false,
				frame.Frame{Source: from, Port: 8080}, frame.Frame{Source: from, Flags: frame.ACK}, frame.Frame{Source: from, Protocol: frame.UDP},
				frame.Frame{Source: from, Port: local}, frame.Frame{Source: from, OptionWords: 3, Extensions: []byte{frame.HopByHop, frame.Routing, frame.Options}},
				frame.Frame{Source: from, MoreFragments: true, Extensions: []byte{frame.Fragment}})
			r.expectFrames(true,
				frame.Frame{Source: from, Port: 22}, frame.Frame{Source: from, Port: 2222, Flags: frame.ACK}, frame.Frame{Source: from, Protocol: frame.ESP},
				frame.Frame{Source: from, Port: 22, OptionWords: 3, Extensions: []byte{frame.Options}},
				frame.Frame{Source: from, Port: local, Flags: frame.SYN | frame.ACK}, frame.Frame{Source: from, Port: local, Protocol: frame.UDP},
				frame.Frame{Source: from, FragmentOffset: 100, Extensions: []byte{frame.Fragment}})
		}
		icmp := func(kind byte) frame.Frame { return frame.Frame{Source: abuser, Protocol: frame.ICMP, ICMPType: kind} }
		icmp6 := func(kind byte) frame.Frame {
			return frame.Frame{Source: abuser6, Protocol: frame.ICMP6, ICMPType: kind}
		}
		r.expectFrames(false, icmp(8), icmp6(128))
		r.expectFrames(true, icmp(0), icmp(3), icmp6(2), icmp6(129), icmp6(134), icmp6(135), icmp6(136))

		r.settings.XDP.Ports = []int{22, 443, local}
		r.start(bans...)
		r.expectFrames(false, frame.Frame{Source: abuser}, frame.Frame{Source: abuser, Port: 22}, frame.Frame{Source: abuser6, Port: local, Flags: frame.ACK})
		r.expectFrames(true, frame.Frame{Source: abuser, Port: 8080}, frame.Frame{Source: abuser6, Port: local + 1}, icmp(8), icmp6(128))
	})
}

func TestRealConnections(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		r.check(r.AddClients(abuser, neighbour, abuser6, neighbour6))
		for port, side := range map[string]*netns.Namespace{":443": r.Server, ":22": r.Server, ":8443": r.Client} {
			listener, err := side.Listen(port)
			r.check(err)
			defer listener.Close()
		}
		r.start(r.ban(abuser, time.Hour), r.ban(abuser6, time.Hour))
		dial := func(side *netns.Namespace, from, to, port string, patience time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			conn, err := side.Dial(ctx, from, net.JoinHostPort(to, port))
			if err == nil {
				conn.Close()
			}
			return err
		}
		for _, c := range []struct{ abuser, neighbour, server string }{{abuser, neighbour, netns.ServerIPv4}, {abuser6, neighbour6, netns.ServerIPv6}} {
			// This comes first, so that the banned address has to find the server's MAC itself.
			r.check(dial(r.Client, c.abuser, c.server, "22", 20*time.Second))
			r.check(dial(r.Client, c.neighbour, c.server, "443", 20*time.Second))
			r.check(dial(r.Server, c.server, c.abuser, "8443", 20*time.Second))
			before := r.inspect().BanDrops
			err := dial(r.Client, c.abuser, c.server, "443", 300*time.Millisecond)
			if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() || r.inspect().BanDrops == before {
				t.Errorf("%s connecting to the site: %v", c.abuser, err)
			}
		}
	})
}

func TestTheAllowlistWins(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		r.settings.Allow = []schemas.Subject{subject("203.0.113.8/29"), subject(neighbour6), subject("user:ada")}
		ban := r.ban(abuser, time.Hour)
		r.start(ban, r.ban("203.0.113.0/24", time.Hour), r.ban("203.0.113.9", time.Hour), r.ban("192.0.0.0/8", time.Hour),
			r.ban("2001:db8::/32", time.Hour), r.ban("162.0.0.0/8", time.Hour))
		r.drops(abuser, neighbour, abuser6, "192.0.2.3", "162.1.0.1")
		const cdnEdge = "162.158.0.1"
		r.passes("203.0.113.9", neighbour6, netns.GatewayIPv4, netns.GatewayIPv6, netns.ServerIPv4, cdnEdge)

		allow := r.decide(schemas.Allow, "203.0.113.28/30", time.Hour)
		r.put(allow)
		r.passes(abuser, neighbour)
		expectLayer(t, r.Enforcer, ban, LayerGate, "allowed")
		r.Lift(allow.ID)
		r.settle()
		r.drops(abuser, neighbour)

		r.reconfigure(func(c *config.Config) { c.Allow = []schemas.Subject{subject(abuser)} })
		r.passes(abuser)
		r.drops("203.0.113.9", neighbour6)

		r.check(r.Server.IP("address add 192.0.2.3/24 dev " + netns.ServerDevice))
		r.settle(r.reconcile)
		r.passes("192.0.2.3")

		// A restart heeds a new allowlist even while the store cannot be read.
		r.settings.Allow = []schemas.Subject{subject("203.0.113.64/26")}
		r.open()
		r.passes("203.0.113.99")
		r.drops(neighbour)
	})
}

func TestEntriesExpireWithoutLeveeAndHideNothing(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		r.start(r.ban("198.51.0.0/16", time.Hour), r.ban("2001:db8:aa00::/40", time.Hour), r.decide(schemas.Allow, "198.51.7.0/24", time.Hour))
		const brief = 2 * time.Second
		last := r.ban(abuser, brief+100*time.Millisecond)
		r.put(r.ban("198.51.100.7", brief), r.ban("198.51.100.0/24", brief), r.ban("198.51.100.0/28", brief), r.ban("2001:db8:aa00::/48", brief),
			r.decide(schemas.Allow, "198.51.7.7", brief), r.decide(schemas.Allow, "198.51.8.8", brief), r.ban("198.51.8.8", time.Hour), last)
		r.stop()
		r.drops(abuser)
		r.passes("198.51.8.8")
		eventually(t, "the ban ends", func() bool { return r.countPassed(syns(abuser)...) == 1 })
		if early := last.Expires.Sub(r.now()); early > 20*time.Millisecond {
			t.Errorf("the ban ended %s early", early)
		}
		r.drops("198.51.100.7", "2001:db8:aa00::1", "198.51.8.8")
		r.passes("198.51.7.7")
	})
}

func TestEnforceChangesWhileRunning(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		ban := r.ban(abuser, time.Hour)
		r.start(ban)
		r.reconfigure(func(c *config.Config) { c.Enforce = "challenge" })
		r.passes(abuser)
		expectLayer(t, r.Enforcer, ban, LayerGate, "below ban")
		r.reconfigure(func(c *config.Config) { c.Enforce = "ban" })
		r.drops(abuser)

		// Starting without enforcement must work even if the store cannot be read.
		r.settings.Enforce = "off"
		r.open()
		r.passes(abuser)
		expectLayer(t, r.Enforcer, ban, LayerNone, "off")
	})
}

func TestPauseStopsAllDroppingAndOutlivesTheProcess(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		r.settings.XDP.SYN.Mode, r.settings.XDP.SYN.Address = config.On, config.SYNLimit{Rate: 0.01, Burst: 1}
		ban := r.ban(abuser, time.Hour)
		r.start(ban)
		r.passes(neighbour)
		r.drops(abuser, neighbour)
		r.pause(true)
		r.passes(abuser, neighbour)

		r.settings.XDP.MaxAddresses++
		r.start(ban)
		r.passes(abuser, neighbour, neighbour)
		if s := r.Status(); !s.Paused || s.InForce != 0 || s.Wanted != 1 {
			t.Errorf("%+v", s)
		}
		expectLayer(t, r.Enforcer, ban, LayerGate, "paused")
		r.stop()
		r.pause(false)
		r.drops(abuser, neighbour)
	})
}

func TestDetachRemovesEverything(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		r.start(r.ban(abuser, time.Hour))
		second := r.Server.Do(func() error { _, err := Open(Options{Settings: r.settings}); return err })
		if err := r.detach(); !errors.Is(err, ErrInUse) || !errors.Is(second, ErrInUse) {
			t.Errorf("beside a running levee, detaching gave %v and opening %v", err, second)
		}
		r.stop()
		r.drops(abuser)
		r.check(r.detach())
		r.passes(abuser)
		if _, err := os.Stat(r.settings.XDP.PinDir); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the folder of pins: %v", err)
		}
		if err := r.detach(); !errors.Is(err, ErrNotAttached) {
			t.Errorf("detaching again gave %v", err)
		}
	})
}

func TestTheFilterComesBackOnAReplacedInterface(t *testing.T) {
	inEachMode(t, func(_ *testing.T, r *rig) {
		r.start(r.ban(abuser, time.Hour))
		r.check(r.Server.IP("link delete " + netns.ServerDevice))
		r.check(r.Connect())
		r.settle(r.reconcile)
		r.drops(abuser)
		r.stop()
		r.drops(abuser)
	})
}

func TestReport02AProxyAndItsClientsStayOutOfTheKernel(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		const proxy = "198.51.100.10"
		r.settings.TrustedProxies = []netip.Prefix{netip.MustParsePrefix(proxy + "/32")}
		behind, onProxy := r.ban("203.0.113.7", time.Hour, func(d *schemas.Decision) { d.Proxied = true }), r.ban(proxy, time.Hour)
		r.start(behind, onProxy)
		if count := r.inspect().InForce; count != 0 {
			t.Errorf("the kernel holds %d bans", count)
		}
		expectLayer(t, r.Enforcer, behind, LayerGate, "through a proxy")
		expectLayer(t, r.Enforcer, onProxy, LayerGate, "a proxy's")
		r.put(r.ban("198.51.100.0/24", time.Hour))
		r.passes(proxy, "203.0.113.7")
		r.drops("198.51.100.11")
	})
}
