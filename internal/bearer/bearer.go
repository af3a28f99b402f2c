// Package bearer checks the token of an HTTP request.
package bearer

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// Presents reports whether a request has one of the tokens. An empty token matches nothing.
// It compares digests, so that the time it takes tells neither a token nor its length.
func Presents(r *http.Request, tokens ...string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given = strings.TrimSpace(given)
	digest, matches := sha256.Sum256([]byte(given)), 0
	for _, token := range tokens {
		want := sha256.Sum256([]byte(strings.TrimSpace(token)))
		matches |= subtle.ConstantTimeCompare(digest[:], want[:])
	}
	return matches == 1 && given != "" && strings.EqualFold(scheme, "Bearer")
}
