package hostaddr

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"testing"
	"testing/fstest"
)

func FuzzRoutes(f *testing.F) {
	f.Add(tables()["route"].Data, tables()["ipv6_route"].Data)
	f.Fuzz(func(t *testing.T, v4, v6 []byte) {
		found, _ := read(func() ([]net.Addr, error) { return nil, nil }, fstest.MapFS{"route": {Data: v4}, "ipv6_route": {Data: v6}})
		for _, addr := range found {
			raw := addr.AsSlice()
			inV4 := addr.Is4() && bytes.Contains(bytes.ToLower(v4), fmt.Appendf(nil, "%x", binary.NativeEndian.Uint32(raw)))
			if !addr.IsValid() || addr.IsUnspecified() || !inV4 && !bytes.Contains(bytes.ToLower(v6), hex.AppendEncode(nil, raw)) {
				t.Errorf("no row names %v", addr)
			}
		}
	})
}
