package xdp

import (
	"context"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv/frame"
	"github.com/levee/levee/internal/testenv/netns"
	"github.com/levee/levee/schemas"
)

func flood(source string, count int) []frame.Frame { return slices.Repeat(syns(source), count) }

// limitSlowly keeps the presets' bursts, and refills so slowly that counts are exact.
func (r *rig) limitSlowly(mode config.Mode) {
	syn := &r.settings.XDP.SYN
	syn.Mode, syn.Address.Rate, syn.Network.Rate, syn.Overall.Rate = mode, 0.01, 0.01, 0.01
}

func (r *rig) expectPassed(what string, want int, frames []frame.Frame) {
	r.t.Helper()
	if got := r.countPassed(frames...); got != want {
		r.t.Errorf("%s: %d of %d passed, want %d", what, got, len(frames), want)
	}
}

func TestSYNsMustBeWithinAllThreeLimits(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		r.start()
		r.expectPassed("by default", 200, flood(abuser, 200))

		r.limitSlowly(config.On)
		r.settings.XDP.SYN.Overall.Burst = 200
		r.settings.Allow = []schemas.Subject{subject("203.0.113.250")}
		r.start()
		var network, network6, world []frame.Frame
		for i := range 100 {
			network = append(network, frame.Frame{Source: fmt.Sprint("203.0.113.", 100+i)})
			network6 = append(network6, frame.Frame{Source: fmt.Sprintf("2001:db8:1:%x::1", 0x100*(i+1))})
			world = append(world, frame.Frame{Source: fmt.Sprintf("10.0.%d.1", i), Tags: []uint16{frame.QinQ, frame.VLAN}})
		}
		r.expectPassed("one address", 6, flood(abuser, 200))
		r.expectPassed("its neighbours", 90-6, network)
		r.expectPassed("one /64", 6, slices.Concat(flood(abuser6, 5), flood("2001:db8:1:2::8", 5)))
		r.expectPassed("its /48", 90-6, network6)
		r.expectPassed("everyone else", 200-2*90, world)
		r.expectPassed("an allowed address", 50, flood("203.0.113.250", 50))
		r.expectFrames(true, frame.Frame{Source: abuser, Flags: frame.ACK}, frame.Frame{Source: abuser, Port: 22},
			frame.Frame{Source: abuser, Port: 40000, Flags: frame.SYN | frame.ACK}, frame.Frame{Source: abuser, Protocol: frame.UDP})

		r.settle(r.everyTick)
		if s := r.Status(); s.AddressExcess != 194+4 || s.NetworkExcess != 2*16 || s.OverallExcess != 80 || s.SYNDrops != 310 || s.Wanted != 0 {
			t.Errorf("%+v", s)
		}
		var reported []string
		for _, f := range r.bursts {
			reported = append(reported, fmt.Sprintf("%s %t %d", f.Client, f.WholeNetwork, f.ExcessSYNs))
			if !f.Note || !f.Refused || f.Site != config.DefaultSite {
				t.Errorf("%+v", f)
			}
		}
		if want := []string{abuser + " false 194", "203.0.113.0 true 16", "2001:db8:1:: true 16", "2001:db8:1:2:: false 4"}; !slices.Equal(reported, want) {
			t.Errorf("reported %q, want %q", reported, want)
		}
		if r.settle(r.everyTick); len(r.bursts) != len(reported) {
			t.Errorf("the bursts were reported again: %d", len(r.bursts))
		}
	})
}

func TestForgedSYNsDoNotLockARealClientOut(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		if r.mode == "nftables" {
			return // It cannot tell that a SYN comes again.
		}
		r.limitSlowly(config.On)
		r.settings.XDP.SYN.Overall.Burst = 6
		r.start()
		r.check(r.AddClients(abuser+"/32", abuser6+"/128"))
		listener, err := r.Server.Listen(":443")
		r.check(err)
		defer listener.Close()
		r.expectPassed("forged in a client's name", 6, flood(abuser, 50))
		var once []frame.Frame
		for i := range uint32(20) {
			once = append(once, frame.Frame{Source: neighbour, Sequence: 1 + i})
			r.expectPassed("a SYN that comes again at once", 0, slices.Repeat(once[i:], 3))
		}

		// The first is beyond its own limit, and the second beyond the overall one.
		for source, target := range map[string]string{abuser: netns.ServerIPv4, abuser6: netns.ServerIPv6} {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			conn, err := r.Client.Dial(ctx, source, net.JoinHostPort(target, "443"))
			cancel()
			r.check(err)
			conn.Close()
		}
		r.expectPassed("new SYNs", 0, flood(neighbour, 20))
		// Those two connections have taken more than the least wait, and two places in the second overall limit.
		r.expectPassed("SYNs that come again after a wait", 6-2, once)
	})
}

func TestThePresetRefills(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		r.settings.XDP.SYN.Mode = config.On
		r.start()
		began, passed := time.Now(), 0
		eventually(t, "two more than the burst have passed", func() bool {
			passed += r.countPassed(flood(abuser, 10)...)
			return passed >= 8
		})
		if most := 6 + 3*time.Since(began).Seconds(); float64(passed) > most {
			t.Errorf("%d SYNs passed, want at most %.1f", passed, most)
		}
	})
}

func TestSYNsAreOnlyCountedInShadowOrWhileObserving(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		r.limitSlowly(config.Shadow)
		r.start()
		r.expectPassed("in shadow", 20, flood(abuser, 20))
		r.settle(r.everyTick)
		if s := r.Status(); s.AddressExcess != 14 || s.SYNDrops != 0 || len(r.bursts) != 1 || r.bursts[0].Refused {
			t.Errorf("%+v, %+v", s, r.bursts)
		}
		r.limitSlowly(config.On)
		r.settings.Enforce = "off"
		r.start()
		r.expectPassed("while observing", 20, flood(neighbour, 20))
		r.reconfigure(func(c *config.Config) { c.Enforce = "limit" })
		r.drops(neighbour)
	})
}

func TestSpoofedSourcesEvictNoBanAndEarnNone(t *testing.T) {
	inEachMode(t, func(t *testing.T, r *rig) {
		r.limitSlowly(config.On)
		r.settings.XDP.SYN.Address.Burst, r.settings.XDP.SYN.Overall.Burst, r.settings.XDP.MaxAddresses = 1, 1_000_000, 1
		r.start(r.ban(abuser, time.Hour))
		// There are more of them than the buckets and the record of bursts can hold.
		var spoofed []frame.Frame
		for i := range 70_000 {
			if spoofed = append(spoofed, frame.Frame{Source: nth("10.0.0.0", i*16)}); i < 5000 {
				spoofed = append(spoofed, spoofed[len(spoofed)-1])
			}
		}
		r.expectPassed("the first SYN of each", 70_000, spoofed)
		r.drops(abuser)
		r.settle(r.everyTick, r.reconcile)
		if s := r.Status(); s.InForce != 1 || s.Repairs != 0 || len(r.bursts) != maxBursts {
			t.Errorf("%+v, with %d bursts", s, len(r.bursts))
		}
	})
}
