// Example writes the invented sample log: a site's readers, a scanner, a flood and a botnet that guesses passwords.
//
//	go run ./internal/bench/example examples/access.log.gz
package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/netip"
	"os"

	"github.com/levee/levee/internal/sim"
)

const seed = 1

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: example FILE.gz")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "example:", err)
		os.Exit(1)
	}
}

func write(path string) error {
	world := sim.New(seed)
	// The two lone abusers get addresses that are easy to read.
	addresses := map[netip.Addr]netip.Addr{}
	for _, lone := range []struct {
		attack  func(*sim.World)
		address string
	}{{sim.Flood, "203.0.113.7"}, {sim.Scanner, "198.51.100.23"}} {
		lone.attack(world)
		for _, hit := range world.Hits() {
			if !addresses[hit.Client].IsValid() {
				addresses[hit.Client] = netip.MustParseAddr(lone.address)
			}
		}
	}
	sim.Stuffing(world)
	sim.Readers(world)

	var file bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&file, gzip.BestCompression)
	if err != nil {
		return err
	}
	for _, hit := range world.Hits() {
		if !addresses[hit.Client].IsValid() {
			addresses[hit.Client] = forDocumentation(hit.Client)
		}
		hit.Client = addresses[hit.Client]
		fmt.Fprintln(zipped, sim.Line(&hit.Event))
	}
	if err := zipped.Close(); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o644)
}

// forDocumentation moves an address into 2001:db8::/32, the only such range with room for a crowd.
func forDocumentation(addr netip.Addr) netip.Addr {
	b := addr.As4()
	return netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, b[1], b[2], b[0], b[3], 15: 1})
}
