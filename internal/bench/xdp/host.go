//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"path/filepath"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv/netns"
	"github.com/levee/levee/internal/xdp"
	"github.com/levee/levee/schemas"
)

// The first of the banned addresses, of the banned /24s, and of the addresses that are free. None ever leaves the namespaces.
const firstBanned, firstNetwork, firstFree = 10 << 24, 11 << 24, 12 << 24

func address(number int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(number))))
}

func ban(prefix netip.Prefix) *schemas.Decision {
	return &schemas.Decision{
		ID: prefix.String(), Site: config.DefaultSite, Subject: schemas.PrefixSubject(prefix), Action: schemas.Ban, Expires: time.Now().Add(time.Hour),
	}
}

func addressBans(count int) (bans []*schemas.Decision) {
	for i := range count {
		bans = append(bans, ban(netip.PrefixFrom(address(firstBanned+i), 32)))
	}
	return bans
}

// host is a running enforcer on the server's end of a veth pair.
type host struct {
	*xdp.Enforcer
	settings config.Config
	stop     func() error
}

func startHost(pair *netns.Pair, mode string, room int, reconcileEvery time.Duration) (*host, error) {
	h := &host{settings: config.Default()}
	x := &h.settings.XDP
	h.settings.Enforce = "ban"
	x.Interface, x.Mode, x.PinDir, x.MaxAddresses, x.ReconcileEvery = netns.ServerDevice, mode, filepath.Join(pair.BPFFS, "levee"), room, reconcileEvery
	err := pair.Server.Do(func() (err error) {
		h.Enforcer, err = xdp.Open(xdp.Options{Settings: &h.settings})
		return err
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- pair.Server.Do(func() error { h.Run(ctx); return h.Close() }) }()
	h.stop = sync.OnceValue(func() error { cancel(); return <-done })
	return h, nil
}

// await waits until so many bans are in force.
func (h *host) await(count int) error {
	for deadline := time.Now().Add(5 * time.Minute); h.Status().InForce != count; time.Sleep(5 * time.Millisecond) {
		if s := h.Status(); s.Failure != "" || time.Now().After(deadline) {
			return fmt.Errorf("waiting for %d bans: %+v", count, s)
		}
	}
	return nil
}

// program is the one that is attached.
func (h *host) program() (*ebpf.Program, error) {
	pinned, err := link.LoadPinnedLink(filepath.Join(h.settings.XDP.PinDir, netns.ServerDevice, "link"), nil)
	if err != nil {
		return nil, err
	}
	defer pinned.Close()
	info, err := pinned.Info()
	if err != nil {
		return nil, err
	}
	return ebpf.NewProgramFromID(info.Program)
}
