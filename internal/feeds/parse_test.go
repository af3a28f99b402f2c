package feeds

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gaissmai/bart"
	"golang.org/x/text/encoding/unicode"
)

var start = time.Date(2030, 3, 14, 12, 0, 0, 0, time.UTC)

func spell(l *List) string {
	var parts []string
	for e := range l.Entries() {
		part := fmt.Sprintf("%s=%d", strings.TrimSuffix(e.Prefix.String(), "/32"), e.Score)
		if !e.Expires.IsZero() {
			part += "+" + e.Expires.Sub(start).String()
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

func mustParse(tb testing.TB, text string) *List {
	tb.Helper()
	list, err := Parse([]byte(text), Layout{}, start)
	if err != nil {
		tb.Fatalf("%v in %.200q", err, text)
	}
	return list
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	w.Close()
	return out.String()
}

// many gives so many lines, of /64s in the range for documentation.
func many(count int) string {
	var out strings.Builder
	for i := range count {
		fmt.Fprintf(&out, "2001:db8:%x:%x::1\n", i>>16, i&0xffff)
	}
	return out.String()
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

var forms = map[string]struct {
	text, want string
	layout     Layout
}{
	"Spamhaus text": {text: "; A list, 2030/03/14\n; Expires: soon\n192.0.2.0/24 ; SBL1\n2001:db8::/48;SBL2\n; EOF\n", want: "192.0.2.0/24=100 2001:db8::/48=100"},
	"Spamhaus JSON": {
		text: `{"cidr":"192.0.2.0/24","sblid":"SBL1","rir":"arin"}` + "\n" + `{"type":"metadata","timestamp":1,"size":2,"records":1}` + "\n",
		want: "192.0.2.0/24=100",
	},
	"FireHOL": {
		text: "#\n# ipv4 hash:net ipset\n# Entries : 6 subnets, 9 unique IPs\n0.0.0.0/8\n10.0.0.0/8\n100.64.0.0/10\n127.0.0.0/8\n192.0.2.7\n224.0.0.0/3\n",
		want: "192.0.2.7=100",
	},
	"AbuseIPDB CSV": {
		text: "ipAddress,countryCode,abuseConfidenceScore,lastReportedAt\n192.0.2.1,NL,100,2030-03-01T10:00:00+00:00\n2001:db8::7,,79,2030-03-01T10:00:00+00:00\n",
		want: "192.0.2.1=100 2001:db8::/64=79",
	},
	"AbuseIPDB JSON": {
		text: `{"meta":{"ip":"198.51.100.1"},"data":[{"ipAddress":"192.0.2.1","tags":["a",{}],"abuseConfidenceScore":90},{"ipAddress":"192.0.2.2"}]}`,
		want: "192.0.2.1=90 192.0.2.2=0",
	},
	"Tor": {
		text: "@type tordnsel 1.0\nDownloaded 2030-03-14 10:00:00\nExitNode 00AB\nPublished 2030-03-14 09:00:00\nLastStatus 2030-03-14 10:00:00\nExitAddress 192.0.2.1 2030-03-14 10:21:54\n",
		want: "192.0.2.1=100",
	},
	"no last line end": {text: "192.0.2.1\n192.0.2.2", want: "192.0.2.1=100 192.0.2.2=100"},
	"by hand": {
		text: "Our list\n\n  192.0.2.1   # 3 floods, like 192.0.2.9\n// old\n192.0.2.2:8080\n198.51.100.9/24\n::ffff:192.0.2.3\n", layout: Layout{Score: 60},
		want: "192.0.2.1=60 192.0.2.2=60 192.0.2.3=60 198.51.100.0/24=60",
	},
	"remark with a comma": {text: "192.0.2.1 # twice, 5\n192.0.2.2 scans, often\n", want: "192.0.2.1=100 192.0.2.2=100"},
	"remark on one line":  {text: "192.0.2.1 ; SBL1\n192.0.2.2 # scans\n", want: "192.0.2.1=100 192.0.2.2=100"},
	"ranges":              {text: "192.0.2.1 - 192.0.2.3\n192.0.2.8-192.0.2.15\n", want: "192.0.2.1=100 192.0.2.2/31=100 192.0.2.8/29=100"},
	"spreadsheet": {
		text: "Bad addresses;;;\n;;;\nNote;IP Address;Score;Valid until\n;192.0.2.1;85,5;2030-03-14 13:00:00\n\"a; b\";192.0.2.2;90%;\n;192.0.2.3;99;2030-03-14\n",
		want: "192.0.2.1=85+1h0m0s 192.0.2.2=90",
	},
	"header in a comment": {text: "# ip,score\n# more\n192.0.2.1,10\nip,score\n192.0.2.2,90\n", want: "192.0.2.1=10 192.0.2.2=90"},
	"own address name":    {text: "attacker,score\n192.0.2.1,10\n", want: "192.0.2.1=10"},
	"no header":           {text: "2030-01-01,192.0.2.1,ssh\n", want: "192.0.2.1=100"},
	"numbered columns":    {text: "192.0.2.1\t9\n192.0.2.2\t3\n", layout: Layout{ScoreField: "2", FullScore: 10}, want: "192.0.2.1=90 192.0.2.2=30"},
	"named columns": {
		text: "ip|src|level\n198.51.100.1|192.0.2.1|0.29\n", layout: Layout{Address: "SRC", ScoreField: "level", FullScore: 1}, want: "192.0.2.1=29",
	},
	"JSON texts": {text: `["192.0.2.1", "192.0.2.1"]`, want: "192.0.2.1=100"},
	"JSON paths": {
		text:   `{"data":["198.51.100.1"],"result":{"bad":[{"who":{"v4":"192.0.2.1"},"score":"81","ends":1899723600000}]}}`,
		layout: Layout{List: "result.bad", Address: "who.v4", Expires: "ends"}, want: "192.0.2.1=81+1h0m0s",
	},
	"numbers that are no scores": {
		text: `{"count":1,"data":[{"ip":"192.0.2.1","asn":64496,"seen":1899723600}]}`, want: "192.0.2.1=100",
	},
	"numbers and a score": {text: "ip,port\n192.0.2.1,22\n", layout: Layout{Score: 90}, want: "192.0.2.1=90"},
	"the usual names":     {text: "address,score,expires\n192.0.2.1,90,", want: "192.0.2.1=90"},
	"a score comes late":  {text: `["192.0.2.1","192.0.2.2",{"ip":"192.0.2.2","score":7}]`, want: "192.0.2.1=0 192.0.2.2=7"},
	"only a header":       {text: "ip,score\n"},
}

func TestEachFormReadsTheSameHoweverItWasSaved(t *testing.T) {
	for name, form := range forms {
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(form.text)
		for _, saved := range []string{form.text, "\ufeff" + strings.ReplaceAll(form.text, "\n", "\r\n"), utf16, gzipped(form.text)} {
			if list, err := Parse([]byte(saved), form.layout, start); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if got := spell(list); got != form.want || list.Bad > 0 {
				t.Errorf("%s: got %q, want %q; %s", name, got, form.want, list.FirstBad)
			}
		}
	}
}

func TestAnAbsurdListIsRefusedWithoutBeingQuoted(t *testing.T) {
	var wide strings.Builder
	for i := range 33 {
		fmt.Fprintf(&wide, "3fff:%x::/20\n%x::/19\n", i<<12&0xffff, 0x3000+i)
	}
	for _, c := range []struct {
		text, want string
		layout     Layout
	}{
		{text: "\n<!DOCTYPE html>\n192.0.2.1\n", want: "web page"},
		{text: "Key SECRET is not valid from 192.0.2.1 today\n", want: "holds no address, and line 1"},
		{text: `{"hints":[{"detail":"SECRET"}]}`, want: "entry 1 has no address"},
		{text: `{"errors":[{"detail":"SECRET"}]}`, want: "as an error is"},
		{text: `{"error":"SECRET","ip":"198.51.100.7"}`, want: `the key "error", as an error is`},
		{text: `{"ip":"198.51.100.7","Message":"SECRET"}`, layout: Layout{Score: 90}, want: "as an error is"},
		{text: "ip,action\n192.0.2.1,allow\n192.0.2.2,block\n", want: `rated under "action"`},
		{text: "# IP;Severity\n192.0.2.1;low\n", want: `rated under "severity"`},
		{text: "source,Threat Level\n192.0.2.1,low\n", want: `rated under "threatlevel"`},
		{text: `[{"ip":"192.0.2.1","verdict":"SECRET"}]`, want: `rated under "verdict"`},
		{text: `{"data":[{"ip":"192.0.2.1"},`, want: "cut short"},
		{text: `{"data":["192.0.2.1"`, want: "cut short"},
		{text: "[\"192.0.2.1\",\nSECRET]", want: "malformed near line"},
		{text: `[{"x":` + strings.Repeat("[", 100), want: "nested more than 32"},
		{text: gzipped(many(100))[:100], want: "gzip is damaged"},
		{text: "PK\x03\x04", want: "zip archive"},
		{text: "1\x009\x002\x00", want: "not text"},
		{text: many(20) + "SECRET\n192.0.2.300\n" + strings.Repeat("x", 5000), want: "3 of its 23 entries cannot be read: line 21 has no address"},
		{text: "192.0.2.1\n0.0.0.0/0\n", want: "line 2 has a /0"},
		{text: "203.0.0.0/8\n", want: "line 1 has a /8"},
		{text: "::/0\n", want: "line 1 has a /0"},
		{text: "0.0.0.0-255.255.255.255\n", want: "line 1 has a /0"},
		{text: wide.String(), want: "covers more than"},
		{text: "192.0.2.1,10\n", want: "set fields.score to 2"},
		{text: "ip,level\n192.0.2.1,5\n", want: "set fields.score to 2"},
		{text: "seen,ip,level\ntoday,192.0.2.1,\ntoday,192.0.2.2,5\n", want: "set fields.score to 3"},
		{text: `[{"ip":"192.0.2.1","SECRET":5}]`, want: "set fields.score to its name"},
		{text: `[{"ip":"192.0.2.1","verdict":{"level":"5"}}]`, want: "set fields.score to its name"},
		{text: "ip,level\n192.0.2.1,500\n", layout: Layout{FullScore: 1000}, want: "set fields.score"},
		{text: "address,score,expires\n0.0.0.0/0,90,\n", want: "line 2 has a /0"},
		{text: "192.0.2.1,192.0.2.9\n", want: "several addresses"},
		{text: "ip,score\n192.0.2.1,0.9\n", want: "from 0 to 1"},
		{text: "ip,score\n192.0.2.1,high\n", want: "line 2 has a score"},
		{text: "ip,score\n192.0.2.1,NaN\n", want: "line 2 has a score"},
		{text: "ip,expires\n192.0.2.1,01/02/2031\n", want: "line 2 has an expiry"},
		{text: "ip,expires\n192.0.2.1,3600\n", want: "line 2 has an expiry"},
		{text: "ip,score\n192.0.2.1,5\n", layout: Layout{ScoreField: "level"}, want: "fields.score"},
		{text: `[{"ip":"192.0.2.1"}]`, layout: Layout{Expires: "ends"}, want: "fields.expires"},
		{text: "ip,note\n192.0.2.1,x\n", layout: Layout{Address: "src"}, want: "fields.address"},
		{text: plainHeader + "2\n192.0.2.1/32\n", want: "cut short"},
	} {
		if _, err := Parse([]byte(c.text), c.layout, start); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%.60q gives %v, want %q", c.text, err, c.want)
		}
	}
}

func TestAListIsNotTakenForAnErrorOrForRated(t *testing.T) {
	for _, text := range []string{
		`{"ip":"192.0.2.1"}`, `{"ip":"192.0.2.1","error":null}`, `{"status":"ok","level":"all","data":["192.0.2.1"]}`, `[{"ip":"192.0.2.1","message":"scans"}]`,
		`{"ip":"192.0.2.1","message":"scans"}` + "\n" + `{"ip":"192.0.2.1","message":"spam"}`,
		"# The first level\n192.0.2.1 scans daily\n", "ip,action,score\n192.0.2.1,block,100\n",
	} {
		if got := spell(mustParse(t, text)); got != "192.0.2.1=100" {
			t.Errorf("%q gives %s", text, got)
		}
	}
	if list, err := Parse([]byte("ip,action\n192.0.2.1,block\n"), Layout{Score: 90}, start); err != nil || spell(list) != "192.0.2.1=90" {
		t.Errorf("with the feed's own score: %v", err)
	}
}

func TestSizeIsBounded(t *testing.T) {
	_, err := Parse([]byte(strings.Repeat(gzipped(strings.Repeat("\n", 1<<20)), 1000)), Layout{}, start)
	wantError(t, err, "larger than 64 MiB")
	p := parser{list: &List{}, networks: maxEntries - 1}
	wantError(t, p.add(1, &record{addressField: "192.0.2.1-192.0.2.2"}), "more than a million")
}

func TestAFewBadLinesAreSkippedAndNamed(t *testing.T) {
	list := mustParse(t, many(30)+"192.0.2\n192.0.2.9-192.0.2.1\nfe80::1%eth0\n")
	if list.Size.Entries != 30 || list.Bad != 3 || !strings.HasPrefix(list.FirstBad, "line 31 ") {
		t.Errorf("%+v with %d bad: %s", list.Size, list.Bad, list.FirstBad)
	}
}

func TestLookup(t *testing.T) {
	list := mustParse(t, "ip,score,expires\n192.0.2.0/24,60,\n192.0.2.1,90,2030-03-14T13:00:00Z\n192.0.2.2,10,\n192.0.2.3,70,\n192.0.2.3,20,\n"+
		"192.168.0.0/15,100,\n104.0.0.0/10,100,\n2001:db8::1,100,\n")
	for _, c := range []struct {
		addr  string
		later time.Duration
		want  int
	}{
		{"192.0.2.1", 0, 90}, {"192.0.2.1", time.Hour, 60}, {"192.0.2.2", 0, 60}, {"::ffff:192.0.2.3", 0, 70}, {"192.0.3.1", 0, 0},
		{"192.168.1.1", 0, 0}, {"104.16.0.1", 0, 0}, {"2001:db8::ffff", 0, 100}, {"2001:db8:0:1::1", 0, 0},
	} {
		if e, found := list.Lookup(netip.MustParseAddr(c.addr), start.Add(c.later)); e.Score != c.want || found != (c.want > 0) {
			t.Errorf("%+v gives %+v", c, e)
		}
	}
}

func TestRangesAndHolesAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	addr := func(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }
	for range 200 {
		first := random.IntN(256)
		last, holes := first+random.IntN(256-first), new(bart.Lite)
		inside := appendRange(nil, addr(first), addr(last))
		for _, prefix := range inside {
			holes.Insert(prefix)
		}
		outside := Without(netip.PrefixFrom(addr(0), 24), holes)
		for n := range 256 {
			holds := func(p netip.Prefix) bool { return p.Contains(addr(n)) }
			if want := n >= first && n <= last; slices.ContainsFunc(inside, holds) != want || slices.ContainsFunc(outside, holds) == want {
				t.Fatalf("%d of %d to %d: %v and %v", n, first, last, inside, outside)
			}
		}
	}
}

func TestAnExportReadsBack(t *testing.T) {
	one, hour := netip.MustParsePrefix("192.0.2.1/32"), start.Add(time.Hour)
	entries := []Entry{
		{netip.MustParsePrefix("2001:db8::/64"), 90, hour}, {one, 90, hour}, {one, 100, start.Add(time.Minute)}, {netip.MustParsePrefix("203.0.0.0/8"), 100, hour},
	}
	const dated = "192.0.2.1=100+1h0m0s 2001:db8::/64=90+1h0m0s"
	for form, want := range map[string]string{"plain": "192.0.2.1=100 2001:db8::/64=100", "csv": dated, "json": dated} {
		text := string(Write(form, entries))
		full := mustParse(t, text)
		if got := spell(full); got != want || full.Form != form || full.Bad != 1 {
			t.Errorf("%s reads as %q:\n%s", form, got, text)
		}
		if d := doubt(mustParse(t, string(Write(form, nil))), full, full.Size); d != nil {
			t.Errorf("an empty %s export: %v", form, d)
		}
		_, err := Parse([]byte(text[:len(text)-2]), Layout{}, start)
		wantError(t, err, "cut short")
	}
}

func FuzzParse(f *testing.F) {
	for _, form := range forms {
		f.Add(form.text, "", "", "", "")
	}
	f.Add(`{"result":{"bad":[{"who":{"v4":"45.33.0.1"},"level":7,"ends":"2099-01-01"}]}}`, "result.bad", "who.v4", "level", "ends")
	f.Add("SRC;level\n45.33.0.0/24;0,5;1900000000", "", "SRC", "2", "3")
	f.Fuzz(func(t *testing.T, text, within, address, score, expires string) {
		list, err := Parse([]byte(text), Layout{List: within, Address: address, ScoreField: score, Expires: expires}, start)
		if err != nil {
			return
		}
		for e := range list.Entries() {
			if e.Prefix.Bits() < widestIPv4 || e.Score > MaxScore || neverListed().LookupPrefix(e.Prefix) {
				t.Errorf("%q gives %+v", text, e)
			}
		}
	})
}

// BenchmarkList has the most entries, scattered over 64.0.0.0/5.
func BenchmarkList(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	scattered := func() netip.Addr {
		n := random.Uint32()
		return netip.AddrFrom4([4]byte{64 | byte(n>>29), byte(n >> 16), byte(n >> 8), byte(n)})
	}
	var text []byte
	for range maxEntries {
		text = append(scattered().AppendTo(text), '\n')
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := heap()
	list := mustParse(b, string(text))
	kept := (heap() - before) / maxEntries
	b.Run("parse", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			mustParse(b, string(text))
		}
		b.ReportMetric(kept, "B-kept/entry")
	})
	b.Run("lookup", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			list.Lookup(scattered(), start)
		}
	})
}
