package schemas

import (
	"encoding/hex"
	"fmt"
	"net/netip"
)

const (
	maskedIPv4Bits = 16
	maskedIPv6Bits = 48
)

// String gives 32 hexadecimal digits, or nothing for the zero Digest.
func (d Digest) String() string {
	if d == (Digest{}) {
		return ""
	}
	return hex.EncodeToString(d[:])
}

// MarshalText gives the text form.
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads the text form.
func (d *Digest) UnmarshalText(text []byte) error {
	decoded, err := hex.AppendDecode(nil, text)
	if err != nil || (len(decoded) != 0 && len(decoded) != len(d)) {
		return fmt.Errorf("%.40q is not a digest of 32 hexadecimal digits", text)
	}
	*d = Digest{}
	copy(d[:], decoded)
	return nil
}

// MaskAddress keeps the leading part of an address. An invalid address gives the zero MaskedNetwork.
func MaskAddress(addr netip.Addr) MaskedNetwork {
	var masked MaskedNetwork
	switch addr = addr.Unmap(); {
	case addr.Is4():
		masked.Family = 4
		copy(masked.Lead[:maskedIPv4Bits/8], addr.AsSlice())
	case addr.Is6():
		masked.Family = 6
		copy(masked.Lead[:maskedIPv6Bits/8], addr.AsSlice())
	}
	return masked
}

// String gives "203.0.0.0/16" or "2001:db8:1::/48", or nothing when there is no network.
func (m MaskedNetwork) String() string {
	switch m.Family {
	case 4:
		return netip.PrefixFrom(netip.AddrFrom4([4]byte{m.Lead[0], m.Lead[1]}), maskedIPv4Bits).String()
	case 6:
		var full [16]byte
		copy(full[:], m.Lead[:])
		return netip.PrefixFrom(netip.AddrFrom16(full), maskedIPv6Bits).String()
	}
	return ""
}

// MarshalText gives the text form.
func (m MaskedNetwork) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads the text form.
func (m *MaskedNetwork) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*m = MaskedNetwork{}
		return nil
	}
	prefix, err := netip.ParsePrefix(string(text))
	masked := MaskAddress(prefix.Addr())
	if err != nil || masked.String() != prefix.String() {
		return fmt.Errorf("%.60q is not a masked network: an IPv4 /16 or an IPv6 /48", text)
	}
	*m = masked
	return nil
}
