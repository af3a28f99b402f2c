package nft

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// part is a piece of a rule. All of them work in register 1.
type part = []expr.Any

// view is a way to find the headers of a frame. The kernel takes off one VLAN tag. Behind a second it parses
// nothing, so the rules there use fixed offsets, and pass packets with IP options or extension headers.
type view struct {
	version int
	// tagBytes is the length of the tag that is left.
	tagBytes uint32
}

var views = [...]view{{4, 0}, {6, 0}, {4, 4}, {6, 4}}

func (v view) chain(job string) string {
	if v.tagBytes > 0 {
		return fmt.Sprintf("%s%d_tagged", job, v.version)
	}
	return fmt.Sprint(job, v.version)
}

func pick[T any](v view, ipv4, ipv6 T) T {
	if v.version == 4 {
		return ipv4
	}
	return ipv6
}

func etherType(value uint16) part {
	return slices.Concat(part{&expr.Meta{Key: expr.MetaKeyPROTOCOL, Register: 1}}, equals(be16(value)...))
}

// frame matches the view's frames. For a view with a tag, it takes for granted that there is one.
func (v view) frame() part {
	family := pick[uint16](v, unix.ETH_P_IP, unix.ETH_P_IPV6)
	if v.tagBytes == 0 {
		return etherType(family)
	}
	inner := slices.Concat(load(expr.PayloadBaseNetworkHeader, 2, 2), equals(be16(family)...))
	if v.version == 6 {
		return inner
	}
	const noOptions = 0x45
	return slices.Concat(inner, v.network(0, 1), equals(noOptions), v.network(6, 2), masked(0x1f, 0xff), equals(0, 0))
}

func (v view) network(offset, length uint32) part {
	return load(expr.PayloadBaseNetworkHeader, v.tagBytes+offset, length)
}

// transport ends the rule for a fragment after the first.
func (v view) transport(offset, length uint32) part {
	if v.tagBytes == 0 {
		return load(expr.PayloadBaseTransportHeader, offset, length)
	}
	return v.network(pick[uint32](v, 20, 40)+offset, length)
}

func (v view) sender(bits int) part {
	source, width := pick(v, v.network(12, 4), v.network(8, 16)), pick(v, 32, 128)
	if bits == width {
		return source
	}
	return slices.Concat(source, masked(net.CIDRMask(bits, width)...))
}

func (v view) carries(protocol byte) part {
	if v.tagBytes == 0 {
		return slices.Concat(part{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}}, equals(protocol))
	}
	return slices.Concat(v.network(pick[uint32](v, 9, 6), 1), equals(protocol))
}

func (v view) port() part { return v.transport(2, 2) }

func (v view) opensConnection() part {
	const syn, ack = 0x02, 0x10
	return slices.Concat(v.carries(unix.IPPROTO_TCP), v.transport(13, 1), masked(syn|ack), equals(syn))
}

func (v view) asksForEcho() part {
	return slices.Concat(v.carries(pick[byte](v, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6)), v.transport(0, 1), equals(pick[byte](v, 8, 128)))
}

func load(base expr.PayloadBase, offset, length uint32) part {
	return part{&expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: length}}
}

func masked(mask ...byte) part {
	return part{&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: uint32(len(mask)), Mask: mask, Xor: make([]byte, len(mask))}}
}

func equals(data ...byte) part { return part{&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: data}} }

func outside(ports [2]uint16) part {
	return part{&expr.Range{Op: expr.CmpOpNeq, Register: 1, FromData: be16(ports[0]), ToData: be16(ports[1])}}
}

func in(set string) part    { return part{&expr.Lookup{SourceRegister: 1, SetName: set}} }
func notIn(set string) part { return part{&expr.Lookup{SourceRegister: 1, SetName: set, Invert: true}} }

func count(counter string) part {
	return part{&expr.Objref{Type: unix.NFT_OBJECT_COUNTER, Name: counter}}
}

func jump(chain string) part { return part{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}} }
func goTo(chain string) part { return part{&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain}} }
func accept() part           { return part{&expr.Verdict{Kind: expr.VerdictAccept}} }
func drop() part             { return part{&expr.Verdict{Kind: expr.VerdictDrop}} }

func be16(number uint16) []byte { return binary.BigEndian.AppendUint16(nil, number) }
