package feeds

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/gaissmai/bart"
)

// A reader knows levee's own lists by how they begin, which no other list does by chance.
const (
	plainHeader = "# levee bans: "
	csvHeader   = "address,levee_score,expires"
	jsonHeader  = `{"generator":"levee",`
)

// MediaTypes has the forms in which a list can be written.
var MediaTypes = map[string]string{"plain": "text/plain; charset=utf-8", "csv": "text/csv; charset=utf-8", "json": "application/json"}

// Write gives entries, which must expire, in one of the forms. The same entries in any order give the same bytes.
// Each network is written once, with its highest score and its latest expiry.
func Write(form string, entries []Entry) []byte {
	merged := make(map[netip.Prefix]Entry, len(entries))
	for _, e := range entries {
		held := merged[e.Prefix]
		if e.Score = max(e.Score, held.Score); held.Expires.After(e.Expires) {
			e.Expires = held.Expires
		}
		merged[e.Prefix] = e
	}
	var out []byte
	switch form {
	case "plain":
		out = fmt.Appendf(out, "%s%d", plainHeader, len(merged))
	case "csv":
		out = append(out, csvHeader...)
	default:
		out = append(out, jsonHeader+`"entries":[`...)
	}
	for i, prefix := range slices.SortedFunc(maps.Keys(merged), netip.Prefix.Compare) {
		score, expires := merged[prefix].Score, merged[prefix].Expires.UTC().Format(time.RFC3339)
		switch form {
		case "plain":
			out = fmt.Appendf(out, "\n%s", prefix)
		case "csv":
			out = fmt.Appendf(out, "\n%s,%d,%s", prefix, score, expires)
		default:
			if i > 0 {
				out = append(out, ',')
			}
			out = fmt.Appendf(out, "\n{\"address\":\"%s\",\"score\":%d,\"expires\":%q}", prefix, score, expires)
		}
	}
	if form != "plain" && form != "csv" {
		out = append(out, "\n]}"...)
	}
	return append(out, '\n')
}

// Without gives the networks that make up one, less all that is in the holes.
func Without(prefix netip.Prefix, holes *bart.Lite) []netip.Prefix {
	switch {
	case !holes.OverlapsPrefix(prefix):
		return []netip.Prefix{prefix}
	case holes.LookupPrefix(prefix):
		return nil
	}
	lower, upper := netip.PrefixFrom(prefix.Addr(), prefix.Bits()+1), netip.PrefixFrom(lastOf(prefix), prefix.Bits()+1).Masked()
	return append(Without(lower, holes), Without(upper, holes)...)
}
