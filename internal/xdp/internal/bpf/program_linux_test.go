package bpf

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/testenv/frame"
	"github.com/levee/levee/internal/xdp/internal/filter"
)

const abuser, abuser6 = "203.0.113.30", "2001:db8:1:2::7"

var usual = filter.Rules{Spared: []uint16{22}, Local: [2]uint16{32768, 60999}, DropBans: true}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// loaded is the real program, attached to nothing.
func loaded(tb testing.TB, rules filter.Rules) *Filter {
	tb.Helper()
	testenv.NeedRoot(tb)
	if err := filter.CheckPrivilege(filter.Native); err != nil {
		testenv.Skip(tb, err.Error())
	}
	f := &Filter{options: Options{Capacity: filter.Capacity{1000, 1000, 1000}}}
	check(tb, f.load(func(*ebpf.CollectionSpec) map[string]*ebpf.Map { return nil }))
	tb.Cleanup(func() { f.Close() })
	check(tb, f.configure(rules))
	return f
}

func (f *Filter) ban(tb testing.TB, addresses ...string) {
	tb.Helper()
	for _, address := range addresses {
		addr := netip.MustParseAddr(address)
		check(tb, f.Put(filter.Addresses, []filter.Entry{{Prefix: netip.PrefixFrom(addr, filter.ClientBits(addr)).Masked(), Left: time.Hour}}))
	}
}

func (f *Filter) drops(tb testing.TB, data []byte) bool {
	tb.Helper()
	const drop, pass = 1, 2
	verdict, err := f.program.Run(&ebpf.RunOptions{Data: data})
	if check(tb, err); verdict != drop && verdict != pass {
		tb.Fatalf("the verdict on %x is %d", data, verdict)
	}
	return verdict == drop
}

func TestCraftedFrames(t *testing.T) {
	f := loaded(t, usual)
	f.ban(t, abuser, abuser6)
	options := func(count int) []byte { return slices.Repeat([]byte{frame.Options}, count) }
	patched := func(data []byte, at int, with ...byte) []byte { copy(data[at:], with); return data }
	every := []byte{frame.HopByHop, frame.Options, frame.Routing, frame.Fragment, frame.Auth}
	for name, c := range map[string]struct {
		data []byte
		drop bool
	}{
		"the most IP options":             {frame.Frame{Source: abuser, OptionWords: 10}.Bytes(), true},
		"SSH behind them":                 {frame.Frame{Source: abuser, OptionWords: 10, Port: 22}.Bytes(), false},
		"a header length below the least": {patched(frame.Frame{Source: abuser, Port: 22}.Bytes(), 14, 0x44), true},
		"a first fragment":                {frame.Frame{Source: abuser, MoreFragments: true}.Bytes(), true},
		"one that ends before its flags":  {frame.Frame{Source: abuser, MoreFragments: true, Port: 40000}.Bytes()[:14+20+8], true},
		"a later fragment":                {frame.Frame{Source: abuser, FragmentOffset: 1, MoreFragments: true}.Bytes(), false},
		"a later IPv6 fragment":           {frame.Frame{Source: abuser6, FragmentOffset: 1, Extensions: every}.Bytes(), false},
		"every extension header":          {frame.Frame{Source: abuser6, Extensions: every}.Bytes(), true},
		"SSH behind every one":            {frame.Frame{Source: abuser6, Extensions: every, Port: 22}.Bytes(), false},
		"SSH behind eight":                {frame.Frame{Source: abuser6, Extensions: options(8), Port: 22}.Bytes(), false},
		"anything behind nine":            {frame.Frame{Source: abuser6, Extensions: options(9), Port: 22}.Bytes(), true},
		"nine from another sender":        {frame.Frame{Source: "2001:db8::1", Extensions: options(9)}.Bytes(), false},
		"a header longer than the frame":  {patched(frame.Frame{Source: abuser6, Extensions: options(1), Port: 22}.Bytes(), 14+40+1, 255), true},
		"a multicast listener's report":   {frame.Frame{Source: abuser6, Extensions: every[:1], Protocol: frame.ICMP6, ICMPType: 143}.Bytes(), false},
		"two tags":                        {frame.Frame{Source: abuser, Tags: []uint16{frame.QinQ, frame.VLAN}, VLANID: 100}.Bytes(), true},
		"three tags":                      {frame.Frame{Source: abuser, Tags: []uint16{frame.QinQ, frame.VLAN, frame.VLAN}}.Bytes(), false},
		"ARP":                             {patched(frame.Frame{Source: abuser}.Bytes(), 12, 0x08, 0x06), false},
		"IPv6 that spells the IPv4 key":   {frame.Frame{Source: "ffff:ffff:cb00:711e::1"}.Bytes(), false},
	} {
		if got := f.drops(t, c.data); got != c.drop {
			t.Errorf("%s: dropped is %t", name, got)
		}
	}
}

func TestFramesCutAtEveryLength(t *testing.T) {
	f := loaded(t, usual)
	f.ban(t, abuser, abuser6)
	// The kernel itself refuses to run a program on an IP frame without a whole first header, unless it is tagged.
	tags := []uint16{frame.QinQ, frame.VLAN}
	for source, header := range map[string]int{abuser: 20, abuser6: 40, "203.0.113.31": 1000, "2001:db8::1": 1000} {
		data := frame.Frame{Source: source, Tags: tags, OptionWords: 2, Extensions: []byte{frame.Routing}}.Bytes()
		for length := 14; length <= len(data); length++ {
			if got := f.drops(t, data[:length]); got != (length >= 14+8+header) {
				t.Errorf("%d bytes from %s: dropped is %t", length, source, got)
			}
		}
	}
}

func FuzzOnlyABannedSenderIsDropped(f *testing.F) {
	program := loaded(f, usual)
	program.ban(f, abuser, abuser6)
	f.Add(frame.Frame{Source: abuser, Tags: []uint16{frame.VLAN}, OptionWords: 1}.Bytes())
	f.Add(frame.Frame{Source: abuser6, Extensions: []byte{frame.Fragment, frame.Auth}}.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < 54 || len(data) > 1500 || !program.drops(t, data) {
			return
		}
		if !bytes.Contains(data, netip.MustParseAddr(abuser).AsSlice()) && !bytes.Contains(data, netip.MustParseAddr(abuser6).AsSlice()[:8]) {
			t.Errorf("dropped %x", data)
		}
	})
}

// model is the program in plain Go, for a time in which no bucket refills.
type model struct {
	rules filter.Rules
	live  [filter.NumLists]map[netip.Prefix]bool
	spent map[netip.Prefix]int
}

func (m *model) holds(list filter.List, addr netip.Addr) bool {
	for prefix, live := range m.live[list] {
		if live && prefix.Contains(addr) {
			return true
		}
	}
	return false
}

func (m *model) drops(f frame.Frame) bool {
	addr, everyPort := netip.MustParseAddr(f.Source), len(m.rules.Ports) == 0
	hasPort := f.Protocol == frame.TCP || f.Protocol == frame.UDP
	covered := hasPort && !slices.Contains(m.rules.Spared, f.Port) && (everyPort || slices.Contains(m.rules.Ports, f.Port))
	opens := covered && f.Protocol == frame.TCP && f.Flags&(frame.SYN|frame.ACK) == frame.SYN
	reply := everyPort && !opens && f.Port >= m.rules.Local[0] && f.Port <= m.rules.Local[1]
	echo := everyPort && (addr.Is4() && f.Protocol == frame.ICMP && f.ICMPType == 8 || addr.Is6() && f.Protocol == frame.ICMP6 && f.ICMPType == 128)
	allowed := m.holds(filter.Allowed, addr)
	switch {
	case len(f.Tags) > 2 || f.FragmentOffset > 0:
		return false
	case m.rules.DropBans && !allowed && (m.holds(filter.Addresses, addr) || m.holds(filter.Networks, addr)):
		return covered && !reply || echo
	case !opens || !m.rules.CountSYNs:
		return false
	}
	buckets := []netip.Prefix{netip.PrefixFrom(addr, filter.ClientBits(addr)).Masked(), netip.PrefixFrom(addr, filter.NetworkBits(addr)).Masked(), {}}
	for scope, bucket := range buckets {
		if m.spent[bucket] >= m.rules.Limits[scope].Burst {
			return m.rules.DropSYNs && !allowed
		}
	}
	for _, bucket := range buckets {
		m.spent[bucket]++
	}
	return false
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomAddress is one of few, so that prefixes overlap often.
func randomAddress(random *rand.Rand) netip.Addr {
	few := func() byte { return oneOf[byte](random, 0, 1, 128, 255) }
	if random.IntN(2) == 0 {
		return netip.AddrFrom4([4]byte{oneOf[byte](random, 10, 255), few(), few(), few()})
	}
	return netip.AddrFrom16([16]byte{oneOf[byte](random, 0x20, 0xfd), 1, 0, 0, 0, few(), few(), few(), 15: few()})
}

func randomFrame(random *rand.Rand) frame.Frame {
	f := frame.Frame{
		Source: randomAddress(random).String(), VLANID: uint16(random.IntN(4096)), OptionWords: random.IntN(11),
		Protocol: oneOf[byte](random, frame.TCP, frame.TCP, frame.TCP, frame.UDP, frame.ICMP, frame.ICMP6, frame.ESP),
		Port:     oneOf[uint16](random, 22, 80, 443, 443, 32767, 32768, 60999, 61000, 65535),
		Flags:    oneOf[byte](random, frame.SYN, frame.SYN|0xc0, frame.SYN|frame.ACK, frame.ACK, frame.RST),
		ICMPType: oneOf[byte](random, 0, 8, 128, 135),
	}
	for range oneOf(random, 0, 0, 1, 1, 2, 2, 3) {
		f.Tags = append(f.Tags, oneOf[uint16](random, frame.VLAN, frame.QinQ))
	}
	for range random.IntN(8) {
		f.Extensions = append(f.Extensions, oneOf[byte](random, frame.HopByHop, frame.Routing, frame.Options, frame.Auth, frame.Fragment))
	}
	if random.IntN(10) == 0 {
		f.FragmentOffset, f.Extensions = uint16(1+random.IntN(8191)), append(f.Extensions, frame.Fragment)
	}
	return f
}

func (m *model) changeAtRandom(t *testing.T, f *Filter, random *rand.Rand) {
	addr := randomAddress(random)
	longest := filter.ClientBits(addr)
	prefix := netip.PrefixFrom(addr, longest-oneOf(random, 0, 0, 0, random.IntN(24), random.IntN(24), random.IntN(longest+1))).Masked()
	list := oneOf(random, filter.BanList(prefix), filter.BanList(prefix), filter.Allowed)
	if random.IntN(3) == 0 {
		held := slices.SortedFunc(maps.Keys(m.live[list]), netip.Prefix.Compare)
		gone := []netip.Prefix{prefix, oneOf(random, append(held, prefix)...)}
		check(t, f.Delete(list, gone))
		delete(m.live[list], gone[0])
		delete(m.live[list], gone[1])
		return
	}
	left := oneOf(random, time.Hour, -time.Second)
	check(t, f.Put(list, []filter.Entry{{Prefix: prefix, Left: left}}))
	m.live[list][prefix] = left > 0
}

func TestTheProgramAgreesWithAModel(t *testing.T) {
	verdicts := map[bool]int{}
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			m := model{rules: usual, live: [...]map[netip.Prefix]bool{{}, {}, {}}, spent: map[netip.Prefix]int{}}
			m.rules.Ports = oneOf(random, nil, nil, []uint16{443, 32768})
			m.rules.DropBans, m.rules.CountSYNs, m.rules.DropSYNs = seed%8 > 0, seed%2 == 0, seed%6 > 0
			for scope, burst := range []int{2, 5, 200} {
				m.rules.Limits[scope] = filter.Limit{PerSecond: 0.001, Burst: burst}
			}
			f := loaded(t, m.rules)
			for step := range 3000 {
				if step%10 == 0 {
					m.changeAtRandom(t, f, random)
				}
				sent := randomFrame(random)
				want := m.drops(sent)
				if verdicts[want]++; f.drops(t, sent.Bytes()) != want {
					t.Fatalf("step %d: the model's dropped is %t for %+v", step, want, sent)
				}
			}
			for list := range filter.NumLists {
				scanned := map[netip.Prefix]bool{}
				check(t, f.Scan(list, func(entries []filter.Entry) {
					for _, entry := range entries {
						scanned[entry.Prefix] = entry.Left > 0
					}
				}))
				if !maps.Equal(scanned, m.live[list]) {
					t.Errorf("list %d holds %v, want %v", list, scanned, m.live[list])
				}
			}
		})
	}
	if len(verdicts) > 0 && min(verdicts[true], verdicts[false]) < 2000 {
		t.Errorf("the verdicts are too one-sided to prove much: %v", verdicts)
	}
}
