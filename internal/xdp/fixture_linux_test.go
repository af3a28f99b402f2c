package xdp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/testenv/netns"
	"github.com/levee/levee/schemas"
)

// pinnedMap is one that a fixture makes again. The counters and the million slots for dropped SYNs begin empty.
type pinnedMap struct {
	Type                                  ebpf.MapType
	KeySize, ValueSize, MaxEntries, Flags uint32
	Entries                               [][2][]byte
}

var lists = []string{"allowed", "addresses", "networks"}

// withBans has an entry in each list.
func withBans(t *testing.T, mode string) *rig {
	r := newRig(t, mode)
	r.settings.Allow = []schemas.Subject{subject("192.0.2.0/24")}
	r.start(r.ban(abuser, time.Hour), r.ban("2001:db8:7::/48", time.Hour))
	r.stop()
	return r
}

// inherited starts an enforcer that knows no decisions, and describes what it finds in the kernel.
func (r *rig) inherited() any {
	r.open()
	return []any{r.deliver(syns(abuser, "2001:db8:7::1", neighbour)...)}
}

var wantInherited = []any{[]bool{false, false, true}}

func (r *rig) pins(name ...string) string {
	return filepath.Join(r.settings.XDP.PinDir, netns.ServerDevice, filepath.Join(name...))
}

func (r *rig) dumpMaps() (all map[string]pinnedMap, shape string) {
	all = map[string]pinnedMap{}
	paths, err := filepath.Glob(r.pins("v*", "*"))
	r.check(err)
	for _, path := range append(paths, r.pins("pause")) {
		m, err := ebpf.LoadPinnedMap(path, nil)
		r.check(err)
		name := strings.TrimPrefix(path, r.pins()+"/")
		dump := pinnedMap{m.Type(), m.KeySize(), m.ValueSize(), m.MaxEntries(), m.Flags(), nil}
		var key, value []byte
		for entries := m.Iterate(); m.Type() != ebpf.PerCPUArray && filepath.Base(name) != "syn_dropped" && entries.Next(&key, &value); {
			if slices.Contains(lists, filepath.Base(name)) {
				// The kernel's clock begins anew at each boot, so the entry is made to last for ever.
				binary.NativeEndian.PutUint64(value, math.MaxInt64)
			}
			dump.Entries = append(dump.Entries, [2][]byte{bytes.Clone(key), bytes.Clone(value)})
		}
		all[name], shape = dump, shape+fmt.Sprintln(".map", name, m.Type(), m.KeySize(), m.ValueSize(), m.Flags())
		r.check(m.Close())
	}
	return all, shape
}

func (r *rig) loadMaps(all map[string]pinnedMap) *rig {
	for name, dump := range all {
		m, err := ebpf.NewMap(&ebpf.MapSpec{Type: dump.Type, KeySize: dump.KeySize, ValueSize: dump.ValueSize, MaxEntries: dump.MaxEntries, Flags: dump.Flags})
		r.check(err)
		for _, entry := range dump.Entries {
			r.check(m.Put(entry[0], entry[1]))
		}
		r.check(errors.Join(os.MkdirAll(filepath.Dir(r.pins(name)), 0o700), m.Pin(r.pins(name)), m.Close()))
	}
	return r
}

func TestPinnedMapsFixture(t *testing.T) {
	t.Parallel()
	dump, shape := withBans(t, "native").dumpMaps()
	source, err := os.ReadFile("internal/bpf/c/maps.h")
	fixture.Must(t, err)
	declarations := regexp.MustCompile(`(?m)^\s*(//.*)?\n`).ReplaceAll(source, nil)
	fixture.Check(t, fixture.Sample{
		Name: "pinned-maps", Formats: []compat.Format{compat.PacketFilter}, Shape: shape + string(declarations),
		Write: func() ([]byte, any) { return fixture.JSON(t, dump), wantInherited },
		Read: func(data []byte) any {
			return newRig(t, "native").loadMaps(fixture.Decode[map[string]pinnedMap](t, data)).inherited()
		},
	})

	dump["v1/added"] = dump["pause"]
	r := newRig(t, "native").loadMaps(dump)
	fixture.Holds(t, "a layout with another map", r.inherited(), wantInherited)
	r.start()
	r.check(os.Rename(r.pins("v1"), r.pins("v2")))
	r.wantNewerRefused()
	_, err = os.Stat(r.pins("v2", "added"))
	r.check(err)
}

func (r *rig) wantNewerRefused() {
	for _, r.settings.XDP.Mode = range []string{config.XDPAuto, "nftables"} {
		fixture.WantNewer(r.t, r.tryOpen(), compat.PacketFilter)
	}
}

func (r *rig) nft(input string, args ...string) (output []byte) {
	cmd := exec.Command(testenv.Need(r.t, "nft"), args...)
	cmd.Stdin = strings.NewReader(input)
	r.inServer(func() {
		var err error
		if output, err = cmd.CombinedOutput(); err != nil {
			r.t.Errorf("nft: %v: %s", err, output)
		}
	})
	return output
}

// loadable makes a listing of the table fit for nft to read. That refuses a raw offset for an address, so the rules which
// the test needs get the field's name and the others go. Each start writes all rules anew.
func loadable(table string) string {
	table = regexp.MustCompile(` timeout [0-9][0-9a-z]*( expires [0-9a-z]+)?`).ReplaceAllString(table, " timeout 1h")
	table = strings.NewReplacer("@nh,96,32 @ban", "ip saddr @ban", "@nh,64,128 & 0xffffffffffff00000000000000000000 == @ban", "ip6 saddr & ffff:ffff:ffff:: == @ban").Replace(table)
	return regexp.MustCompile(`(?m)^.*@nh,.*\n`).ReplaceAllString(table, "")
}

func TestTableFixture(t *testing.T) {
	t.Parallel()
	table := loadable(string(withBans(t, "nftables").nft("", "list", "ruleset")))
	names := regexp.MustCompile(`(?m)(table netdev|set|chain|counter) \w+ \{$`).FindAllString(table, -1)
	loaded := func(table string) *rig {
		r := newRig(t, "nftables")
		r.nft(table, "-f", "-")
		return r
	}
	fixture.Check(t, fixture.Sample{
		Name: "nftables", Formats: []compat.Format{compat.PacketFilter}, Shape: fixture.Lines(".", slices.Values(names)),
		Write: func() ([]byte, any) { return []byte(table), wantInherited },
		Read:  func(data []byte) any { return loaded(string(data)).inherited() },
	})

	r := loaded(strings.Replace(table, "{\n", "{\n\tset added { type ipv4_addr; }\n", 1))
	fixture.Holds(t, "a table with another set", r.inherited(), wantInherited)
	r.start(r.ban(neighbour, time.Hour))
	r.drops(neighbour)

	r = loaded(strings.ReplaceAll(table, "levee_v1_", "levee_v2_"))
	if r.wantNewerRefused(); r.countPassed(syns(abuser)...) != 0 {
		t.Error("the newer table no longer drops")
	}
	r.check(r.detach())
	r.start()
	r.passes(abuser)
}
