//go:build linux

package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"time"

	"github.com/cilium/ebpf/link"

	"github.com/levee/levee/internal/testenv/frame"
	"github.com/levee/levee/internal/testenv/netns"
	"github.com/levee/levee/internal/xdp"
)

// contender is a filter on the server's end of the veth.
type contender struct {
	name string
	// bans is how many it holds, and loading how long they took.
	bans    int
	loading time.Duration
	dropped func() (uint64, error)
	remove  func() error
}

// measureWire floods one veth with each filter in turn. One core both sends and drops.
func measureWire(s size, r *report) error {
	pair, err := netns.NewPair()
	if err != nil {
		return err
	}
	defer pair.Close()
	r.section("Millions of packets dropped a second on a veth, by the core that also sends them")
	r.row("", "%10s %12s %10s %10s", "one sender", "every sender", "bans", "loaded in")
	const mostInNFTables = 100_000
	for _, install := range []func() (*contender, error){
		func() (*contender, error) { return installBare(pair, s.bans) },
		func() (*contender, error) { return installLevee(pair, "native", s.bans) },
		func() (*contender, error) { return installLevee(pair, "generic", s.bans) },
		func() (*contender, error) { return installSet(pair, s.bans) },
		func() (*contender, error) { return installLevee(pair, "nftables", min(s.bans, mostInNFTables)) },
	} {
		c, err := install()
		if err != nil {
			return err
		}
		one, oneErr := dropRate(pair, c, s, 1)
		every, everyErr := dropRate(pair, c, s, c.bans)
		if err := errors.Join(oneErr, everyErr, c.remove()); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		if c.loading == 0 {
			r.row(c.name, "%10.2f %12.2f", one/1e6, every/1e6)
		} else {
			r.row(c.name, "%10.2f %12.2f %10d %8.2f s", one/1e6, every/1e6, c.bans, c.loading.Seconds())
		}
	}
	return nil
}

// dropRate counts what the filter itself says that it dropped.
func dropRate(pair *netns.Pair, c *contender, s size, senders int) (float64, error) {
	data, random := frame.Frame{Source: address(firstBanned).String()}.Bytes(), rand.New(rand.NewPCG(1, 0))
	next := func() []byte {
		binary.BigEndian.PutUint32(data[sourceOffset:], uint32(firstBanned+random.IntN(senders)))
		return data
	}
	var rates []float64
	for range s.rounds {
		before, beforeErr := c.dropped()
		began := time.Now()
		sendErr := pair.Flood(s.packets, next)
		took := time.Since(began)
		after, afterErr := c.dropped()
		if err := errors.Join(beforeErr, sendErr, afterErr); err != nil {
			return 0, err
		}
		if after == before {
			return 0, errors.New("it dropped nothing")
		}
		rates = append(rates, float64(after-before)/took.Seconds())
	}
	return quantile(rates, 0.5), nil
}

func installLevee(pair *netns.Pair, mode string, count int) (*contender, error) {
	h, err := startHost(pair, mode, count, time.Hour)
	if err != nil {
		return nil, err
	}
	bans := addressBans(count)
	began := time.Now()
	h.Reset(bans)
	err = h.await(count)
	c := &contender{name: "levee, " + mode, bans: count, loading: time.Since(began)}
	c.dropped = func() (uint64, error) {
		// The count is read once a second.
		time.Sleep(1200 * time.Millisecond)
		return h.Status().BanDrops, nil
	}
	c.remove = func() error {
		return errors.Join(h.stop(), pair.Server.Do(func() error { return xdp.Detach(h.settings.XDP) }))
	}
	return c, err
}

func installBare(pair *netns.Pair, senders int) (*contender, error) {
	program, err := constant(xdpDrop)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	c := &contender{name: "a bare XDP_DROP", bans: senders}
	// It counts nothing itself, and drops all that arrives.
	c.dropped = func() (count uint64, err error) {
		err = pair.Server.Do(func() error {
			count, err = received()
			return err
		})
		return count, err
	}
	return c, pair.Server.Do(func() error {
		device, err := net.InterfaceByName(netns.ServerDevice)
		if err != nil {
			return err
		}
		attached, err := link.AttachXDP(link.XDPOptions{Program: program, Interface: device.Index, Flags: link.XDPDriverMode})
		if err == nil {
			c.remove = attached.Close
		}
		return err
	})
}

// received counts the packets that the server's end has taken.
func received() (packets uint64, err error) {
	table, err := os.ReadFile("/proc/thread-self/net/dev")
	_, row, _ := strings.Cut(string(table), netns.ServerDevice+":")
	_, scanErr := fmt.Sscan(row, new(uint64), &packets)
	return packets, errors.Join(err, scanErr)
}
