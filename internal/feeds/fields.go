package feeds

import (
	"slices"
	"strings"
	"unicode"
)

// Layout says how to read a list whose names are not the usual ones.
type Layout struct {
	// List, Address, ScoreField and Expires are names of columns, their numbers from 1, or dotted paths in JSON.
	List, Address, ScoreField, Expires string
	// FullScore is the worst score on the list's own scale. The default is 100.
	FullScore float64
	// Score is that of entries without one. The default is 100 in a list without scores, and 0 in one with them.
	Score int
}

// field is what a column or a key holds.
type field int

const (
	addressField field = iota
	scoreField
	expiresField
	listField
	otherField
)

// record is the text of one entry's fields.
type record [listField]string

var usualNames = [...][]string{
	addressField: {"address", "ip", "ipaddress", "ipaddr", "cidr", "network", "netblock", "subnet", "prefix", "range", "iprange", "indicator"},
	scoreField:   {"score", "leveescore", "confidence", "abuseconfidencescore", "confidencescore", "confidencelevel", "risk", "riskscore", "threatscore"},
	expiresField: {"expires", "expiry", "expiresat", "expiration", "validuntil", "until"},
	listField:    {"entries", "data", "items", "results", "addresses", "ips", "prefixes", "indicators", "blocklist", "blacklist"},
}

// ratingNames hold a verdict that is often in words, such as "allow" or "low".
var ratingNames = []string{
	"action", "verdict", "decision", "disposition", "classification", "severity", "level", "risklevel", "threatlevel", "rating", "reputation", "priority",
}

// errorNames are keys of the objects in which APIs say that they failed.
var errorNames = []string{"error", "errors", "errorcode", "errormessage", "message", "msg", "detail", "status", "statuscode", "code", "success"}

// known gives a name as one of these lists has it, or else nothing. It can therefore be shown.
func known(names []string, name string) string {
	if i := slices.Index(names, folded(name)); i >= 0 {
		return names[i]
	}
	return ""
}

func (l *Layout) names() [otherField]string {
	return [...]string{l.Address, l.ScoreField, l.Expires, l.List}
}

// fieldOf pays no heed to case, spaces, dashes and underscores.
func (l *Layout) fieldOf(name string) field {
	name = folded(name)
	names := l.names()
	if i := slices.IndexFunc(names[:], func(set string) bool { return set != "" && folded(set) == name }); i >= 0 {
		return field(i)
	}
	for i, set := range names {
		if set == "" && slices.Contains(usualNames[i], name) {
			return field(i)
		}
	}
	return otherField
}

// leadsInto reports whether a dotted path goes through the object at this one.
func (l *Layout) leadsInto(path string) bool {
	names := l.names()
	return slices.ContainsFunc(names[:], func(set string) bool { return set != "" && strings.HasPrefix(folded(set), folded(path)+".") })
}

func folded(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}
