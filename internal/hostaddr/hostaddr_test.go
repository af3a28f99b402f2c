package hostaddr

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"testing/fstest"
)

func routeRow(destination, gateway, mask string) string {
	number := func(addr string) uint32 { return binary.NativeEndian.Uint32(netip.MustParseAddr(addr).AsSlice()) }
	return fmt.Sprintf("eth0\t%08X\t%08X\t0003\t0\t0\t100\t%08X\t0\t0\t0\n", number(destination), number(gateway), number(mask))
}

func tables() fstest.MapFS {
	const zero = "00000000000000000000000000000000"
	return fstest.MapFS{
		"route": {Data: []byte("Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n" +
			routeRow("0.0.0.0", "192.0.2.1", "0.0.0.0") + routeRow("0.0.0.0", "0.0.0.0", "0.0.0.0") +
			routeRow("198.51.100.0", "192.0.2.9", "255.255.255.0") + "torn\n")},
		"ipv6_route": {Data: []byte(
			zero + " 00 " + zero + " 00 20010db8000000000000000000000001 00000400 00000001 00000000 00000003 eth0\n" +
				"20010db8000700000000000000000000 40 " + zero + " 00 20010db8000000000000000000000009 00000400 00000001 00000000 00000003 eth0\n" +
				zero + " 00 " + zero + " 00 " + zero + " ffffffff 00000001 00000000 00200200 lo\n")},
	}
}

func interfaces() ([]net.Addr, error) {
	return []net.Addr{&net.IPNet{IP: net.ParseIP("192.0.2.10")}, &net.IPNet{IP: net.ParseIP("::1")}}, nil
}

func TestInterfacesAndDefaultGateways(t *testing.T) {
	got, err := read(interfaces, tables())
	if want := "[192.0.2.1 192.0.2.10 ::1 2001:db8::1]"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
}

func TestSystemWithoutRouteTables(t *testing.T) {
	got, err := read(interfaces, fstest.MapFS{})
	if want := "[192.0.2.10 ::1]"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
}

func TestGatewaysSurviveAFailedInterfaceList(t *testing.T) {
	denied := errors.New("denied")
	got, err := read(func() ([]net.Addr, error) { return nil, denied }, tables())
	if want := "[192.0.2.1 2001:db8::1]"; !errors.Is(err, denied) || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v; want %s and the cause", got, err, want)
	}
}

func TestThisHostHasLoopback(t *testing.T) {
	if got, err := Read(); !slices.ContainsFunc(got, netip.Addr.IsLoopback) {
		t.Errorf("no loopback address in %v (%v)", got, err)
	}
}
