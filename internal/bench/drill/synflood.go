//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/testenv/frame"
	"github.com/levee/levee/internal/testenv/netns"
	"github.com/levee/levee/internal/wake"
)

const (
	// forgedMark begins the source MAC of the flood's frames. It is a local unicast one.
	forgedMark = 0x02f100d0
	// For so many SYNs a second, one regular and one bystander have their address forged again and again.
	// Spread over more of them, the flood would stay within each one's own limit.
	synsPerFramed = 8000
)

// synFlood sends SYNs to the gate's port, all in others' names: one in twenty in a regular visitor's, one in twenty in
// a few bystanders', and the rest at random. Those that get past XDP to the host's stack count as through.
func (n network) synFlood(ctx context.Context, m *meter, perSecond int, regulars []*browser) error {
	var framed, repeated []netip.Addr
	for _, b := range regulars {
		if b.address.Is4() && len(framed) < max(perSecond/synsPerFramed, 1) {
			framed, repeated = append(framed, b.address), append(repeated, addressIn(forgedRange))
		}
	}
	link, err := net.InterfaceByName(netns.ServerDevice)
	if err != nil {
		return err
	}
	tap, err := openTap()
	if err != nil {
		return err
	}
	defer unix.Close(tap)
	var sender int
	if err := n.Client.Do(func() (err error) { sender, err = netns.PacketSocket(netns.ClientDevice, 0); return err }); err != nil {
		return err
	}
	defer unix.Close(sender)

	syn := frame.Frame{Source: netns.GatewayIPv4, Port: 80}.Bytes()
	copy(syn, link.HardwareAddr)
	binary.BigEndian.PutUint32(syn[6:], forgedMark)
	for last := time.Now(); wake.After(ctx, 2*time.Millisecond); {
		// A sender that was held up does not make up for it all at once.
		due, sent := int(min(time.Since(last), 50*time.Millisecond).Seconds()*float64(perSecond)), 0
		last = time.Now()
		for range due {
			switch rand.IntN(20) {
			case 0:
				forge(syn, pick(framed))
			case 1:
				forge(syn, pick(repeated))
			default:
				forge(syn, addressIn(forgedRange))
			}
			// A veth gives ENOBUFS when its ring is full.
			if _, err := unix.Write(sender, syn); err == nil {
				sent++
			} else if !errors.Is(err, unix.ENOBUFS) {
				return fmt.Errorf("send a SYN: %w", err)
			}
		}
		// Reading the counts resets them. They include the frames for which the tap had no room.
		arrived, err := unix.GetsockoptTpacketStats(tap, unix.SOL_PACKET, unix.PACKET_STATISTICS)
		if err != nil {
			return err
		}
		m.add(sent, int(arrived.Packets))
	}
	return nil
}

// openTap gives a socket that sees the flood's frames after XDP.
func openTap() (int, error) {
	tap, err := netns.PacketSocket(netns.ServerDevice, unix.ETH_P_IP)
	if err != nil {
		return 0, err
	}
	onlyForged := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 6},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: forgedMark, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 1},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	if err := unix.SetsockoptSockFprog(tap, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(onlyForged)), Filter: &onlyForged[0]}); err != nil {
		return 0, errors.Join(err, unix.Close(tap))
	}
	return tap, nil
}

// forge gives a SYN a source, a new port and sequence number, and the checksums that make the host answer it.
func forge(syn []byte, source netip.Addr) {
	ip, tcp, address := syn[14:34], syn[34:], source.As4()
	copy(ip[12:], address[:])
	// These ports lie below the ones that the visitors' own connections use.
	binary.BigEndian.PutUint16(tcp, uint16(1024+rand.IntN(30000)))
	binary.BigEndian.PutUint32(tcp[4:], rand.Uint32())
	binary.BigEndian.PutUint16(tcp[14:], 0xffff)
	clear(ip[10:12])
	clear(tcp[16:18])
	binary.BigEndian.PutUint16(ip[10:], checksum(0, ip))
	// The addresses end the IP header, and so lie right before the segment.
	binary.BigEndian.PutUint16(tcp[16:], checksum(frame.TCP+uint32(len(tcp)), syn[26:]))
}

func checksum(sum uint32, data []byte) uint16 {
	for pair := range slices.Chunk(data, 2) {
		sum += uint32(binary.BigEndian.Uint16(pair))
		sum = sum&0xffff + sum>>16
	}
	return ^uint16(sum)
}
