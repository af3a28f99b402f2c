package crawlers

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func load(t *testing.T, content string) (*Ranges, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "crawlers.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return LoadRanges(path)
}

func TestBuiltinLookup(t *testing.T) {
	ranges := Builtin()
	for addr, want := range map[string]string{
		"66.249.66.1":             "googlebot",
		"::ffff:66.249.66.1":      "googlebot",
		"2001:4860:4801:10::1":    "googlebot",
		"2001:4860:4801:10::1%e0": "googlebot",
		"157.55.39.7":             "bingbot",
		"203.0.113.66":            "",
		"2001:db8::1":             "",
	} {
		if got, ok := ranges.Lookup(netip.MustParseAddr(addr)); got != want || ok != (want != "") {
			t.Errorf("Lookup(%s) = %q, %v; want %q", addr, got, ok, want)
		}
	}
	if _, ok := ranges.Lookup(netip.Addr{}); ok {
		t.Error("the zero address is a crawler")
	}
	addr := netip.MustParseAddr("66.249.66.1")
	if n := testing.AllocsPerRun(100, func() { ranges.Lookup(addr) }); n != 0 {
		t.Errorf("Lookup allocates %v times", n)
	}
}

func TestOverlaps(t *testing.T) {
	ranges := newRanges([]entry{{"bot", netip.MustParsePrefix("192.0.2.64/27")}})
	for network, want := range map[string]bool{
		"192.0.2.0/24": true, "192.0.2.70/32": true, "192.0.2.9/24": true, "::ffff:192.0.2.0/120": true,
		"192.0.2.0/26": false, "2001:db8::/48": false,
	} {
		if got := ranges.Overlaps(netip.MustParsePrefix(network)); got != want {
			t.Errorf("Overlaps(%s) = %v", network, got)
		}
	}
}

func TestLoadRangesHoweverSaved(t *testing.T) {
	const clean = "crawler,range\nbot,192.0.2.0/24\nröbot,2001:db8::/48\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	if err != nil {
		t.Fatal(err)
	}
	want := []entry{{"bot", netip.MustParsePrefix("192.0.2.0/24")}, {"röbot", netip.MustParsePrefix("2001:db8::/48")}}
	for name, content := range map[string]string{
		"clean":        clean,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":       utf16,
		"Windows-1252": strings.ReplaceAll(clean, "ö", "\xf6"),
		"no header":    "# ours\nbot,192.0.2.7/24\nröbot,2001:db8::/48",
		"semicolons":   "sep=;\n\"Crawler\";\"Range\"\n\"bot\"; \"192.0.2.0/24\" \n;\n\nröbot ; 2001:DB8::/48;\n",
		"title, order": "Our crawlers,,\n\nnote,range,crawler\n\"a, b\",192.0.2.0/24,bot\n,2001:db8::/48,röbot\n",
		"two joined":   "crawler,range\nbot,::ffff:192.0.2.0/120\n\ufeffcrawler,range\nröbot,2001:db8::/48\n",
	} {
		got, err := load(t, content)
		if err != nil || !slices.Equal(got.entries, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestLoadRangesRefuses(t *testing.T) {
	for _, c := range []struct{ content, want string }{
		{"crawler,range\n\nbot,0.0.0.0/0\n", "line 3: 0.0.0.0/0 is wider than /16"},
		{"bot,::ffff:0.0.0.0/96\n", "line 1: 0.0.0.0/0 is wider than /16"},
		{"bot,2000::/3\n", "line 1: 2000::/3 is wider than /32"},
		{"bot,192.0.2.0/33\nbot,192.0.2.1\n", `line 1: "192.0.2.0/33" is not an address`},
		{"bot,192.0.2.1\n192.0.2.2\n", "line 2: want a crawler and a range"},
		{",192.0.2.1\n", "line 1: the crawler has no name"},
		{"b\x1b[0m,192.0.2.1\n", "control character"},
		{"crawler,range\n", "no ranges found"},
		{strings.Repeat("\n", maxFileBytes+1), "larger than 8 MiB"},
	} {
		if _, err := load(t, c.content); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if _, err := LoadRanges(filepath.Join(t.TempDir(), "absent.csv")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: %v", err)
	}
}
