// Package frame crafts Ethernet frames for tests and benchmarks of packet filters. They are addressed to a MAC that
// nobody has, so no host answers one.
package frame

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"sync/atomic"
)

// IP protocols and IPv6 extension headers.
const (
	HopByHop = 0
	ICMP     = 1
	TCP      = 6
	UDP      = 17
	Routing  = 43
	Fragment = 44
	ESP      = 50
	Auth     = 51
	ICMP6    = 58
	Options  = 60
)

// TCP flags.
const (
	SYN = 0x02
	RST = 0x04
	ACK = 0x10
)

// The types of VLAN tag.
const (
	VLAN = 0x8100
	QinQ = 0x88a8
)

// Frame describes a frame. With only a source, it is a SYN to port 443.
type Frame struct {
	Source string
	// Tags are the types of the VLAN tags, outermost first. Each has the id VLANID.
	Tags   []uint16
	VLANID uint16
	// OptionWords is the length of IPv4's options, and Extensions are IPv6's headers in order.
	OptionWords int
	Extensions  []byte
	// FragmentOffset counts 8 bytes. In IPv6 it needs a Fragment among the Extensions.
	FragmentOffset uint16
	MoreFragments  bool

	Protocol byte
	Port     uint16
	Flags    byte
	ICMPType byte
	// Sequence is TCP's number. Without one, each encoding is another connection's.
	Sequence uint32
}

var connections atomic.Uint32

// Bytes encodes the frame. Only IPv4's header has a checksum.
func (f Frame) Bytes() []byte {
	f.Protocol = cmp.Or(f.Protocol, TCP)
	data := []byte{2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1}
	for _, tag := range f.Tags {
		data = append16(data, tag, f.VLANID)
	}
	source := netip.MustParseAddr(f.Source)
	if source.Is4() {
		return slices.Concat(append16(data, 0x0800), f.ipv4(source))
	}
	return slices.Concat(append16(data, 0x86dd), f.ipv6(source))
}

func (f Frame) ipv4(source netip.Addr) []byte {
	const noOperation, moreFragments = 1, 0x2000
	payload, words, fragment := f.transport(), 5+f.OptionWords, f.FragmentOffset
	if f.MoreFragments {
		fragment |= moreFragments
	}
	header := append16([]byte{byte(0x40 | words), 0}, uint16(4*words+len(payload)), 1, fragment)
	header = slices.Concat(header, []byte{64, f.Protocol, 0, 0}, source.AsSlice(), []byte{192, 0, 2, 2}, slices.Repeat([]byte{noOperation}, 4*f.OptionWords))
	var sum uint32
	for pair := range slices.Chunk(header, 2) {
		sum += uint32(binary.BigEndian.Uint16(pair))
		sum = sum&0xffff + sum>>16
	}
	binary.BigEndian.PutUint16(header[10:], ^uint16(sum))
	return append(header, payload...)
}

func (f Frame) ipv6(source netip.Addr) []byte {
	payload, next := f.transport(), f.Protocol
	for _, kind := range slices.Backward(f.Extensions) {
		// Each kind gives its length in its own way, and all but a fragment's are longer than the least.
		header := make([]byte, 16)
		switch header[0], header[1] = next, 1; kind {
		case Auth:
			header[1] = 2
		case Fragment:
			field := f.FragmentOffset << 3
			if f.MoreFragments {
				field |= 1
			}
			header = append16([]byte{next, 0}, field, 0, 1)
		}
		payload, next = append(header, payload...), kind
	}
	header := append(append16([]byte{0x60, 0, 0, 0}, uint16(len(payload))), next, 255)
	return slices.Concat(header, source.AsSlice(), netip.MustParseAddr("2001:db8:ffff::2").AsSlice(), payload)
}

func (f Frame) transport() []byte {
	data := make([]byte, 20)
	if f.Protocol == ICMP || f.Protocol == ICMP6 {
		data[0] = f.ICMPType
		return data
	}
	append16(data[:0], 50000, cmp.Or(f.Port, 443))
	if f.Protocol == TCP {
		binary.BigEndian.PutUint32(data[4:], cmp.Or(f.Sequence, 1<<31|connections.Add(1)))
		data[12], data[13] = 5<<4, cmp.Or(f.Flags, SYN)
	}
	return data
}

func append16(data []byte, numbers ...uint16) []byte {
	for _, number := range numbers {
		data = binary.BigEndian.AppendUint16(data, number)
	}
	return data
}
