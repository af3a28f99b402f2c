package clickhouseaudit

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

// behindTLS gives the address of a proxy with a self-signed certificate.
func behindTLS(t *testing.T, address string) string {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: lender.TLS.Certificates})
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", address)
			if err != nil {
				client.Close()
				continue
			}
			for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
				go func() { _, _ = io.Copy(ends[0], ends[1]); ends[0].Close() }()
			}
		}
	}()
	return listener.Addr().String()
}

func TestTLS(t *testing.T) {
	server := testenv.PrivateClickHouse(t)
	for i, url := range []string{
		"clickhouse://" + behindTLS(t, strings.TrimPrefix(server.URL, "clickhouse://")) + "?secure=true&",
		"https://" + behindTLS(t, strings.TrimPrefix(server.HTTPURL, "http://")) + "?",
	} {
		write := func(url string) error {
			log, err := Open(Options{URL: url, Retention: week})
			check(t, err)
			return log.Append(t.Context(), numbered(i, i+1))
		}
		err := write(url)
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); !untrusted {
			t.Errorf("%s: got %v, want a refusal of the certificate", url, err)
		}
		check(t, write(url+"skip_verify=true"))
	}
	if rows := server.Query("SELECT count() FROM levee.audit"); rows != "2" {
		t.Errorf("got %s rows, want 2", rows)
	}
}
