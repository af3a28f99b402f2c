package hello

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"
	"regexp"
	"slices"
	"testing"
)

// recording is a connection that has sent some bytes, and ignores the answer.
type recording struct {
	net.Conn
	sent io.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.sent.Read(p) }
func (recording) Write(p []byte) (int, error)  { return len(p), nil }

func FuzzFingerprints(f *testing.F) {
	for _, fields := range recorded(f) {
		record, err := base64.StdEncoding.DecodeString(fields[len(fields)-1])
		if err != nil {
			f.Fatal(err)
		}
		f.Add(record)
	}
	form := regexp.MustCompile(`^[0-9a-f]{32} t(00|1[0-3])[di]\d{4}[0-9A-Za-z]{2}(_[0-9a-f]{12}){2}$`)
	f.Fuzz(func(t *testing.T, record []byte) {
		var h *tls.ClientHelloInfo
		_ = tls.Server(recording{sent: bytes.NewReader(record)}, &tls.Config{GetConfigForClient: func(read *tls.ClientHelloInfo) (*tls.Config, error) {
			h = read
			return nil, io.EOF
		}}).Handshake()
		if h == nil {
			return
		}
		ja3, ja4 := JA3(h), JA4(h)
		if !form.MatchString(ja3 + " " + ja4) {
			t.Fatalf("got %q and %q", ja3, ja4)
		}
		const grease = 0x5a5a
		h.CipherSuites, h.Extensions = append(h.CipherSuites, grease), append(h.Extensions, grease)
		if again := JA3(h); again != ja3 {
			t.Errorf("with GREASE, or after JA4, %s became %s", ja3, again)
		}
		slices.Reverse(h.CipherSuites)
		slices.Reverse(h.Extensions)
		if again := JA4(h); again != ja4 {
			t.Errorf("in another order, %s became %s", ja4, again)
		}
	})
}
