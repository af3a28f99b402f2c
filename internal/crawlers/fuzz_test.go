package crawlers

import (
	"slices"
	"testing"
)

// FuzzRanges wants what a file or a published list gives to be read again from the file that a refresh writes.
func FuzzRanges(f *testing.F) {
	f.Add([]byte(goodList))
	f.Add([]byte("Crawlers\r\nnote;Range;crawler\r\n\"a;b\";::ffff:192.0.2.9/120; \"caf\xe9\"\r\n# c"))
	f.Add([]byte("a\t2001:db8::/32\nb c\t192.0.2.1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := parseList("bot", data)
		if err != nil {
			if entries, err = parseCSV(data); err != nil {
				return
			}
		}
		ranges := newRanges(entries)
		for _, e := range entries {
			if _, ok := ranges.Lookup(e.prefix.Addr()); !ok || e.prefix.Bits() < widestIPv4 {
				t.Errorf("%v is too wide, or is not found", e.prefix)
			}
		}
		written, err := formatCSV(entries)
		if again, readErr := parseCSV(written); err != nil || readErr != nil || !slices.Equal(again, entries) {
			t.Errorf("%q comes back as %v: %v, %v", written, again, err, readErr)
		}
	})
}
