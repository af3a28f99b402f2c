package enforcer

import (
	"net/url"
	"strings"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/match"
)

// ids gives the keys of what a request names, and 0 for none. There are two where servers differ on which is meant.
func (k *hotKey) ids(q *request, m *match.Request) (ids [2]limit.Key) {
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
		if ids = k.inQuery(e.Query); ids[1] == ids[0] {
			ids[1] = 0
		}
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

// inQuery gives the parameter's first value and its last.
func (k *hotKey) inQuery(query string) (ids [2]limit.Key) {
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); value != "" && strings.EqualFold(unescaped(name), k.Query) {
			if ids[1] = withFolded(k.hasher, unescaped(value)).Key(); ids[0] == 0 {
				ids[0] = ids[1]
			}
		}
	}
	return ids
}

func unescaped(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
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
