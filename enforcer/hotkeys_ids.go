package enforcer

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/match"
)

// idKeys are the keys of what a request names, and 0 for none. There are several where servers differ on which is meant.
type idKeys [4]limit.Key

func (k *hotKey) ids(q *request, m *match.Request) (ids idKeys) {
	if len(k.Routes) > 0 && firstRoute(k.Routes, m) < 0 || m.LoadsAsset() {
		return ids
	}
	e := &q.event
	switch {
	case k.By == ByUser:
		ids[0] = k.keyOf(e.User, q.tier)
	case k.By == ByDevice:
		ids[0] = k.keyOf(e.Device, q.tier)
	case k.Header != "" && q.vouched:
		ids[0] = k.keyOf(vouchedFor(q.header, k.Header), anonymous)
	case k.Route != "":
		literal, resolved := m.Readings()
		if ids[0] = k.inPath(resolved); ids[0] == 0 && literal != resolved {
			ids[0] = k.inPath(literal)
		}
	case k.Query != "":
		ids = k.inQuery(e.Query)
	}
	return ids
}

func (k *hotKey) keyOf(id string, t tier) limit.Key {
	if id == "" {
		return 0
	}
	return k.hasher.Number(uint64(t)).Text(id).Key()
}

func (k *hotKey) inPath(path string) limit.Key {
	if !classify.MatchPattern(k.Route, path) {
		return 0
	}
	h := k.hasher
	for segment := range classify.Starred(k.Route, path) {
		h = withFolded(h, segment)
	}
	return h.Key()
}

// inQuery gives the parameter's first value and its last. It does so for a lenient server, and for a strict one that
// heeds the name's case and drops damaged pairs, or the id could hide between decoys that only the gate reads.
func (k *hotKey) inQuery(query string) (ids idKeys) {
	lenient, strict := ids[:2], ids[2:]
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if name, _ = unescaped(name); value == "" || !strings.EqualFold(name, k.Query) {
			continue
		}
		value, whole := unescaped(value)
		id := withFolded(k.hasher, value).Key()
		lenient[0], lenient[1] = cmp.Or(lenient[0], id), id
		if whole && name == k.Query && !strings.Contains(pair, ";") {
			strict[0], strict[1] = cmp.Or(strict[0], id), id
		}
	}
	for i := range ids {
		if slices.Contains(ids[:i], ids[i]) {
			ids[i] = 0
		}
	}
	return ids
}

// unescaped leaves a text with a damaged escape as it is.
func unescaped(text string) (_ string, whole bool) {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain, true
	}
	return text, false
}

// withFolded adds an id whatever the case of its ASCII letters, since many origins ignore that.
func withFolded(h limit.Hasher, id string) limit.Hasher {
	for id != "" {
		var word uint64
		for _, c := range []byte(id[:min(len(id), 8)]) {
			if c >= 'A' && c <= 'Z' {
				c |= 0x20
			}
			word = word<<8 | uint64(c)
		}
		h, id = h.Number(word), id[min(len(id), 8):]
	}
	return h.Text("")
}
