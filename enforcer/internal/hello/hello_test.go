package hello

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
)

// read gives what a server makes of a client's first record.
func read(t *testing.T, encoded string) (hello *tls.ClientHelloInfo) {
	t.Helper()
	record, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		t.Fatal(err)
	}
	client, server := net.Pipe()
	defer server.Close()
	go func() {
		_, _ = client.Write(record)
		_, _ = io.Copy(io.Discard, client)
	}()
	enough := errors.New("enough")
	err = tls.Server(server, &tls.Config{GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
		hello = h
		return nil, enough
	}}).Handshake()
	if !errors.Is(err, enough) {
		t.Fatal(err)
	}
	return hello
}

func recorded(t testing.TB) map[string][]string {
	t.Helper()
	text, err := os.ReadFile("testdata/hellos.txt")
	if err != nil {
		t.Fatal(err)
	}
	clients := map[string][]string{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); fields[0] != "#" {
			clients[fields[0]] = fields[1:]
		}
	}
	return clients
}

func TestFingerprintsAgreeWithTshark(t *testing.T) {
	clients := recorded(t)
	if len(clients) < 10 {
		t.Fatalf("only %d handshakes", len(clients))
	}
	for name, fields := range clients {
		if h := read(t, fields[2]); JA3(h) != fields[0] || JA4(h) != fields[1] {
			t.Errorf("%s: got %s and %s, want %s and %s", name, JA3(h), JA4(h), fields[0], fields[1])
		}
	}
}

func TestChromiumKeepsItsJA4ButNotItsJA3(t *testing.T) {
	clients := recorded(t)
	first, again := read(t, clients["chromium"][2]), read(t, clients["chromium-again"][2])
	if JA4(first) != JA4(again) || JA3(first) == JA3(again) {
		t.Errorf("JA4 %s and %s, JA3 %s and %s", JA4(first), JA4(again), JA3(first), JA3(again))
	}
}

func TestOddHellosKeepTheFormOfJA4(t *testing.T) {
	for want, h := range map[string]*tls.ClientHelloInfo{
		"t00i000000_000000000000_000000000000": {},
		"t13i0001ad_000000000000_000000000000": {SupportedVersions: []uint16{0xfafa, tls.VersionTLS13}, Extensions: []uint16{alpn}, SupportedProtos: []string{"\xab\xcd"}},
		"t00i000030_000000000000_000000000000": {SupportedProtos: []string{"0 "}},
		"t00i990000_":                          {CipherSuites: make([]uint16, 300)},
	} {
		if got := JA4(h); !strings.HasPrefix(got, want) || len(got) != 36 {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
