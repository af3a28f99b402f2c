package measure

import (
	"encoding/binary"
	"math/bits"
	"net/netip"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/schemas"
)

// Key identifies a subject of one site without holding any text.
type Key struct {
	// ID is the address's bits, or a hash of the name.
	ID uint64
	// Scope is the site's index, above a byte for the kind of subject.
	Scope uint64
}

// The low byte of a key's scope.
const (
	scopeIPv4 = iota + 1
	scopeIPv6
	scopeHost
	scopeUser
	scopeDevice
	scopePass
	scopeNetwork = 1 << 7
	scopeBits    = 8
)

// KeyOf gives the key of an address, host name, user, device or pass. Names are hashed with the seed.
func KeyOf(site int, subject schemas.Subject, seed uint64) Key {
	scope := uint64(site) << scopeBits
	switch addr := subject.Prefix.Addr(); {
	case addr.Is4():
		bytes := addr.As4()
		return Key{ID: uint64(binary.BigEndian.Uint32(bytes[:])), Scope: scope | scopeIPv4}
	case addr.Is6():
		bytes := addr.As16()
		return Key{ID: binary.BigEndian.Uint64(bytes[:]), Scope: scope | scopeIPv6}
	case subject.Kind == schemas.KindUser:
		scope |= scopeUser
	case subject.Kind == schemas.KindDevice:
		scope |= scopeDevice
	case subject.Kind == schemas.KindPass:
		scope |= scopePass
	default:
		scope |= scopeHost
	}
	return Key{ID: xxh3.HashStringSeed(subject.ID, seed), Scope: scope}
}

// SenderKey is [KeyOf] an event's sender, without the cost of making a subject.
func SenderKey(site int, e *schemas.Event, seed uint64) Key {
	if !e.Client.Is4() {
		return KeyOf(site, e.Sender(), seed)
	}
	bytes := e.Client.As4()
	return Key{ID: uint64(binary.BigEndian.Uint32(bytes[:])), Scope: uint64(site)<<scopeBits | scopeIPv4}
}

// Network gives the key of an address's /24 or /48. A name is a network of its own.
func (k Key) Network() Key {
	switch uint8(k.Scope) {
	case scopeIPv4:
		k.ID &^= 0xff
	case scopeIPv6:
		k.ID &^= 0xffff
	}
	k.Scope |= scopeNetwork
	return k
}

// Shard picks one of a number of shards. An address goes where its network does.
func (k Key) Shard(shards int) int {
	const golden = 0x9e3779b97f4a7c15
	id := k.Network().ID
	return int(((id ^ id>>32) * golden >> 40) % uint64(shards))
}

// Site is the index of the key's site.
func (k Key) Site() int { return int(k.Scope >> scopeBits) }

// Kind is the kind of subject that the key stands for.
func (k Key) Kind() schemas.SubjectKind {
	switch uint8(k.Scope) {
	case scopeIPv4, scopeIPv6:
		return schemas.KindAddress
	case scopeHost:
		return schemas.KindHost
	case scopeUser:
		return schemas.KindUser
	case scopeDevice:
		return schemas.KindDevice
	case scopePass:
		return schemas.KindPass
	}
	return schemas.KindNetwork
}

// Prefix gives the addresses that the key stands for. It is not valid for a name.
func (k Key) Prefix() netip.Prefix {
	var bytes [16]byte
	hostBits := 0
	if k.Scope&scopeNetwork != 0 {
		hostBits = 8
	}
	switch uint8(k.Scope) &^ scopeNetwork {
	case scopeIPv4:
		binary.BigEndian.PutUint32(bytes[:], uint32(k.ID))
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(bytes[:4])), 32-hostBits)
	case scopeIPv6:
		binary.BigEndian.PutUint64(bytes[:], k.ID)
		return netip.PrefixFrom(netip.AddrFrom16(bytes), 64-2*hostBits)
	}
	return netip.Prefix{}
}

// NetworkOf gives the network that an address is judged in, as [Key.Network] does. It is zero for an invalid address.
func NetworkOf(addr netip.Addr) schemas.Subject {
	if !addr.IsValid() {
		return schemas.Subject{}
	}
	return schemas.PrefixSubject(KeyOf(0, schemas.AddressSubject(addr), 0).Network().Prefix())
}

// Mix hashes two numbers into one. Saved state depends on its results.
func Mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xc2b2ae3d27d4eb4f)
	return high ^ low
}
