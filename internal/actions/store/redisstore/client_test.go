package redisstore

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

// addUsers adds those of the manual.
func addUsers(t *testing.T, r *testenv.RedisServer) {
	manual, err := os.ReadFile("../../../../docs/redis.md")
	must(t, err)
	for line := range strings.Lines(string(manual)) {
		if strings.HasPrefix(line, "ACL SETUSER") {
			var args []any
			for word := range strings.FieldsSeq(strings.Replace(line, "PASSWORD", "hunter/2", 1)) {
				args = append(args, word)
			}
			r.Do(args...)
		}
	}
}

func TestTLSAndUsers(t *testing.T) {
	t.Parallel()
	// This server only lends its certificate for 127.0.0.1.
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	file, roots := filepath.Join(t.TempDir(), "server.pem"), x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	port := testenv.ReservePorts(t, 1)[0]
	r := testenv.StartRedis(t, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")
	addUsers(t, r)
	w := newWorld(t, r.URL())
	w.options.Prefix, w.options.URL = "", "rediss://levee:hunter%2F2@127.0.0.1:"+port+"/3"
	if _, err := Open(t.Context(), w.options); !errors.As(err, new(*tls.CertificateVerificationError)) {
		t.Errorf("an unknown certificate gave %v", err)
	}
	w.options.TLS = &tls.Config{RootCAs: roots}
	s := w.open()
	w.apply(s, strike(bans(1, 300)...))
	w.apply(s, pardon(ban(1)))
	must(t, errors.Join(s.Prune(t.Context(), w.now()), new(review).step(t.Context(), s), s.beat(t.Context()), s.Health()))

	w.options.URL, w.options.Password = "rediss://enforcer@127.0.0.1:"+port+"/3", "hunter/2"
	follower := w.follow()
	eventually(t, func() error { return follower.syncedTo(bans(2, 299)...) })

	w.options.Password = "hunter3"
	if _, err := Open(t.Context(), w.options); err == nil || !strings.Contains(err.Error(), "WRONGPASS") || strings.Contains(err.Error(), "hunter") {
		t.Errorf("a wrong password gave %v", err)
	}
}

func TestUsersOnACluster(t *testing.T) {
	t.Parallel()
	nodes, url := testenv.StartRedisCluster(t)
	for _, node := range nodes {
		addUsers(t, node)
	}
	w := newWorld(t, url)
	w.options.Prefix, w.options.Password, w.options.URL = "", "hunter/2", strings.Replace(url, "//", "//levee@", 1)
	asOneServer := w.options
	asOneServer.URL, _, _ = strings.Cut(w.options.URL, "?")
	if _, err := Open(t.Context(), asOneServer); err == nil || !strings.Contains(err.Error(), "add ?cluster=true") {
		t.Errorf("a URL without cluster=true gave %v", err)
	}
	s := w.open()
	w.apply(s, strike(bans(1, 9)...))
	must(t, errors.Join(new(review).step(t.Context(), s), s.Health()))
	w.options.URL = strings.Replace(url, "//", "//enforcer@", 1)
	follower := w.follow()
	eventually(t, func() error { return follower.syncedTo(bans(1, 9)...) })
}

func TestSentinelPassword(t *testing.T) {
	t.Parallel()
	r := testenv.StartRedisSentinel(t)
	r.Sentinel.Do("acl", "setuser", "default", ">hunter2")
	w := newWorld(t, r.URL)
	if _, err := Open(t.Context(), w.options); err == nil || !strings.Contains(err.Error(), "NOAUTH") {
		t.Errorf("no password gave %v", err)
	}
	w.options.SentinelPassword = "hunter2"
	w.apply(w.open(), strike(ban(1)))
}

func TestMistakes(t *testing.T) {
	t.Parallel()
	node := testenv.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", testenv.ReservePorts(t, 1)[0])
	for want, options := range map[string]Options{
		"add ?cluster=true":         {URL: node.URL()},
		"is not a URL":              {URL: node.Addr},
		"key prefix may have":       {URL: node.URL(), Prefix: "{a}"},
		"must begin with rediss://": {URL: node.URL(), TLS: &tls.Config{}},
		"cannot be negative":        {URL: node.URL(), Timeout: -1},
	} {
		if _, err := Open(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestForeignDataIsLeftAlone(t *testing.T) {
	t.Parallel()
	w := anyWorld(t)
	must(t, w.client.redis.Set(t.Context(), w.client.key("due"), "someone else's", 0).Err())
	if err := w.open().Apply(t.Context(), strike(ban(1))); err == nil || !strings.Contains(err.Error(), "WRONGTYPE") {
		t.Errorf("got %v", err)
	}
	must(t, w.holds())
	must(t, w.client.redis.HSet(t.Context(), w.client.key("entries"), "d1", "1d").Err())
	if _, err := Open(t.Context(), w.options); !errors.Is(err, errDamaged) {
		t.Errorf("got %v, want %v", err, errDamaged)
	}
}
