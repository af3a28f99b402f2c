package enforcer

import (
	"net/http"
	"slices"
	"strings"
)

const (
	forwardedFor   = "X-Forwarded-For"
	forwardedProto = "X-Forwarded-Proto"
	forwardedHost  = "X-Forwarded-Host"
	realIP         = "X-Real-Ip"
	classHeader    = "X-Traffic-Class"
	highRisk       = "high-risk"
)

// first and last take a canonical name. A proxy that adds a header rather than replacing it puts its own last.
func first(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func last(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// spells reports whether a server could take one header's name for another, as CGI does with X_Traffic_Class.
func spells(name, canonical string) bool {
	if len(name) != len(canonical) {
		return false
	}
	for i := range len(name) {
		c := name[i] | 0x20
		if isLetter := c >= 'a' && c <= 'z'; isLetter && c != canonical[i]|0x20 || !isLetter && canonical[i] != '-' {
			return false
		}
	}
	return true
}

func dropSpellings(header http.Header, canonical string) {
	for name := range header {
		if spells(name, canonical) {
			delete(header, name)
		}
	}
}

// setClass leaves the gate's word as the only one, and keeps the client from having a later proxy drop it as hop-by-hop.
func setClass(r *http.Request, suspect bool) {
	dropSpellings(r.Header, classHeader)
	dropSpellings(r.Trailer, classHeader)
	if !suspect {
		return
	}
	r.Header[classHeader] = []string{highRisk}
	for i, list := range r.Header["Connection"] {
		kept := slices.DeleteFunc(strings.Split(list, ","), func(name string) bool { return spells(strings.TrimSpace(name), classHeader) })
		r.Header["Connection"][i] = strings.Join(kept, ",")
	}
}
