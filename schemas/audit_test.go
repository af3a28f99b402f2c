package schemas_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/levee/levee/schemas"
)

func TestMaskedNetworkText(t *testing.T) {
	for address, want := range map[string]string{
		"203.0.113.7": "203.0.0.0/16", "::ffff:203.0.113.7": "203.0.0.0/16", "2001:db8:1:2::3": "2001:db8:1::/48", "": "",
	} {
		addr, _ := netip.ParseAddr(address)
		masked, again := schemas.MaskAddress(addr), schemas.MaskedNetwork{Family: 6}
		if err := again.UnmarshalText([]byte(want)); err != nil || masked.String() != want || again != masked {
			t.Errorf("%s: got %s, read back %#v, %v; want %s", address, masked, again, err, want)
		}
	}
	for _, text := range []string{"203.0.113.7", "203.0.113.7/16", "203.0.113.0/24", "2001:db8::/64"} {
		if err := new(schemas.MaskedNetwork).UnmarshalText([]byte(text)); !strings.Contains(fmt.Sprint(err), "not a masked network") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestDigestText(t *testing.T) {
	for want, digest := range map[string]schemas.Digest{"ab000000000000000000000000000001": {0: 0xab, 15: 1}, "": {}} {
		again := schemas.Digest{9}
		if err := again.UnmarshalText([]byte(want)); err != nil || digest.String() != want || again != digest {
			t.Errorf("got %s, read back %s, %v; want %s", digest, again, err, want)
		}
	}
	for _, text := range []string{"ab", strings.Repeat("x", 32), strings.Repeat("a", 34)} {
		if err := new(schemas.Digest).UnmarshalText([]byte(text)); !strings.Contains(fmt.Sprint(err), "not a digest") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
