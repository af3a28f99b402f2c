package redisconn

import (
	"crypto/tls"
	"strings"
	"testing"
)

func TestBadOptionsAreNamed(t *testing.T) {
	for want, options := range map[string]Options{
		"URL is not": {URL: "http://x"}, "prefix": {URL: "redis://x", Prefix: "{"},
		"negative": {URL: "redis://x", Timeout: -1}, "rediss://": {URL: "redis://x", TLS: &tls.Config{}},
	} {
		if _, err := Open(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a word of %q", err, want)
		}
	}
}
