package audit

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	// maxScannedBytes bounds the work spent on one text.
	maxScannedBytes = 4096
	// An identity shorter than this is masked only as a whole word, or "e" would blank half a sentence.
	distinctIDBytes = 4
	ellipsis        = "…"
)

var (
	// IPv4 as it is logged or defanged in a ticket, and as it is spelled in a host name.
	ipv4Pattern       = regexp.MustCompile(`\d+(?:(?:\.|\[\.\])\d{1,3}){3,}`)
	dashedIPv4Pattern = regexp.MustCompile(`(?:^|\D)(\d{1,3}(?:[-_]\d{1,3}){3,})(?:\b|\D)`)
	ipv6Pattern       = regexp.MustCompile(`[[:xdigit:]]*(?::[[:xdigit:]]*){2,}`)
	// What ipv6Pattern also finds: a time of day, alone or in an access log's stamp, and the colons of std::vector.
	notIPv6Pattern = regexp.MustCompile(`^(?:(?:\d{4}:)?\d{1,2}:\d\d:\d\d:?|[a-fA-F]{0,3}:+[a-fA-F]{0,3})$`)
	emailPattern   = regexp.MustCompile(`[^\s<>()"/,;]+(?:@|%40)[^\s<>()"/,;]*[\pL\pN]`)
	queryPattern   = regexp.MustCompile(`\?\S+`)
	// A URL's fragment and its ;parameters carry tokens as often as its query does.
	fragmentPattern = regexp.MustCompile(`/[^\s#;]*([#;]\S+)`)
)

// A span is a part of a text, and the label that replaces it.
type span struct {
	start, end int
	label      string
}

// redact masks addresses, e-mail addresses, queries and the given identities.
func redact(text string, limit int, identities []string) string {
	return mask(text, limit, func(text string) []span {
		return slices.Concat(
			find(text, queryPattern, "?[query]"), find(text, fragmentPattern, "[fragment]"),
			identitySpans(text, identities), find(text, emailPattern, "[e-mail]"), addressSpans(text))
	})
}

// mask finds every span before it replaces any, so that one replacement cannot hide the rest of another match.
func mask(text string, limit int, locate func(string) []span) string {
	text = tidy(text, maxScannedBytes)
	if len(text) > maxScannedBytes-2*len(ellipsis) {
		// The last word was cut, and may be half an address.
		text = text[:strings.LastIndexByte(text, ' ')+1] + ellipsis
	}
	spans := locate(text)
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done := 0
	for _, s := range spans {
		if s.start >= done {
			out.WriteString(text[done:s.start] + s.label)
		}
		done = max(done, s.end)
	}
	return tidy(out.String()+text[done:], limit)
}

// tidy gives one line of valid UTF-8, without terminal escapes, of at most limit bytes.
func tidy(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsGraphic(r):
			return r
		}
		return -1
	}, text)
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
	}
	return text
}

// find gives the pattern's matches, or those of its last group if it has one.
func find(text string, pattern *regexp.Regexp, label string) []span {
	var spans []span
	for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
		spans = append(spans, span{match[len(match)-2], match[len(match)-1], label})
	}
	return spans
}

func addressSpans(text string) []span {
	const label = "[address]"
	spans := slices.Concat(find(text, ipv4Pattern, label), find(text, dashedIPv4Pattern, label))
	for _, s := range find(text, ipv6Pattern, label) {
		if !notIPv6Pattern.MatchString(text[s.start:s.end]) {
			spans = append(spans, s)
		}
	}
	return spans
}

func identitySpans(text string, identities []string) []span {
	var spans []span
	for _, id := range identities {
		if id = strings.TrimSpace(tidy(id, maxScannedBytes)); id == "" {
			continue
		}
		pattern := regexp.QuoteMeta(id)
		if len(id) < distinctIDBytes {
			pattern = `(?:\b|[^[:alnum:]]|^)(` + pattern + `)(?:\b|[^[:alnum:]]|$)`
		}
		spans = append(spans, find(text, regexp.MustCompile("(?i)"+pattern), "[subject]")...)
	}
	return spans
}
