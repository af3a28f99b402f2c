package clickhouseaudit

import (
	"errors"
	"net"
	"strings"
	"testing"
)

func FuzzURL(f *testing.F) {
	f.Add("clickhouse://ann:p%2Fw@a,b:9001/levee?secure=true&dial_timeout=1s")
	f.Add("https://[::1]?compress=zstd")
	f.Fuzz(func(t *testing.T, text string) {
		client, err := parseURL(text)
		if err != nil {
			if !errors.Is(err, errScheme) && !errors.Is(err, errURL) {
				t.Errorf("an error that may quote the URL: %v", err)
			}
			return
		}
		for _, address := range client.Addr {
			if host, _, err := net.SplitHostPort(address); err != nil || host == "" || strings.Contains(address, "@") {
				t.Errorf("it would dial %q", address)
			}
		}
		if len(client.Addr) == 0 || strings.HasPrefix(text, "https") && client.TLS == nil {
			t.Errorf("got %+v", client)
		}
	})
}
