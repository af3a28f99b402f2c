package doctor

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/daemon"
)

func TestBesideARunningLeveeAndAfterIt(t *testing.T) {
	c := newClinic(t)
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the site got a request") }))
	defer site.Close()
	options := c.options("admin: {listen: %q}\ngate: {listen: %q, upstream: %q}\nenforce: ban\nsources: {http: [{listen: %q, token: {file: hash.key}}]}",
		c.vacant(), c.vacant(), site.URL, c.vacant())
	c.examine(options).troubles(0).has(OK, "listen", "free for --listen", "").has(OK, "upstream", "takes connections", "")

	stop := c.runLevee(options)
	c.examine(options).troubles(0).has(OK, "running", "ready and enforcing", "").has(OK, "listen", "the running levee has it, for sources.http", "")
	second := options
	second.Settings.DataDir = c.path("second")
	c.examine(second).troubles(3).has(Failure, "listen", "not by a levee on this data folder", "choose another address with --listen")
	second.AdminMayMove = true
	c.examine(second).has(Warning, "listen", "takes a free port", "--admin")

	stop()
	before := c.contents()
	c.examine(options).troubles(0).has(OK, "hash_key", "from the data folder", "")
	if after := c.contents(); after != before {
		t.Errorf("the folder was\n%s\nand is\n%s", before, after)
	}

	c.must(os.WriteFile(c.path("data/pause.json"), []byte(`{"version": 99}`), 0o600))
	c.examine(options).has(Failure, "data.format", "pause.json: written by a newer levee", "upgrade levee")
	c.must(os.Remove(c.path("data/pause.json")))

	c.must(os.Chmod(c.path("data"), 0o755))
	c.examine(options).troubles(1).has(Warning, "data.folder", "755", "chmod 700")
}

func TestARunningLeveesWarningsArePassedOn(t *testing.T) {
	c := newClinic(t)
	options := c.options("")
	c.runLevee(options)
	c.examine(options).has(Warning, "running", "there is no source", "levee status --data "+c.path("data"))
}

func TestListeners(t *testing.T) {
	c := newClinic(t)
	address := c.vacant()
	c.examine(c.options("admin: {listen: %[1]q}\ngate: {listen: %[1]q}", address)).troubles(1).has(Failure, "listen", "both --admin and --listen", "another address")
	datagrams, err := net.ListenPacket("udp", "127.0.0.1:0")
	c.must(err)
	defer datagrams.Close()
	c.examine(c.options("sources: {syslog: [{listen: %q}]}", datagrams.LocalAddr())).has(Failure, "listen", "udp 127.0.0.1", "ss -lnp")
}

func TestUpstream(t *testing.T) {
	c := newClinic(t)
	upstream := func(url string) outcome {
		return c.examine(c.options("gate: {listen: '127.0.0.1:0', upstream: %q}", url)).troubles(1)
	}
	upstream("http://"+c.vacant()).has(Failure, "upstream", "refused", "start the server")
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	upstream(strings.Replace(plain.URL, "http", "https", 1)).has(Failure, "upstream", "TLS", "begin --upstream with http://")
	for remedy, left := range map[string]time.Duration{"SSL_CERT_FILE": day, "renew": -day} {
		file := c.certificate("site.pem", left)
		pair, err := tls.LoadX509KeyPair(file, file)
		c.must(err)
		secure := httptest.NewUnstartedServer(http.NotFoundHandler())
		secure.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
		secure.StartTLS()
		upstream(secure.URL).has(Failure, "upstream", "certificate", remedy)
		secure.Close()
	}
}

func TestCertificateFiles(t *testing.T) {
	c := newClinic(t)
	with := func(cert, key string) outcome {
		return c.examine(c.options("gate: {listen: '127.0.0.1:0', tls_cert: %q, tls_key: %q}", cert, key))
	}
	fresh, ending, ended := c.certificate("fresh", 60*day), c.certificate("ending", 3*day), c.certificate("ended", -day)
	with(fresh, fresh).troubles(0).has(OK, "certificate", "valid until", "")
	with(ending, ending).troubles(1).has(Warning, "certificate", "expires in 3d", `renew the certificate of "ending"`)
	with(ended, ended).troubles(1).has(Failure, "certificate", "expired on", "renew")
	with(fresh, ended).troubles(1).has(Failure, "certificate", "does not match", "gate.tls_cert")
}

func TestEnforcementNeedsAnEnforcer(t *testing.T) {
	c := newClinic(t)
	c.examine(c.options(tailed+"enforce: ban")).troubles(1).has(Failure, "enforcement", "no request is stopped", "--listen ADDR")
	c.examine(c.options(tailed+"input: {site: a.example}\nsites: [{name: a, enforce: limit}]")).troubles(1).has(Failure, "enforcement", "", "--listen ADDR")
	c.alone(c.options("enforce: challenge\nxdp: {interface: eth0}"), (*exam).checkEnforcement).has(Failure, "enforcement", "only bans", "--enforce=ban")
}

func TestHashKey(t *testing.T) {
	c := newClinic(t)
	options := c.options("gate: {listen: '127.0.0.1:0'}")
	options.Edge = &daemon.EdgeOptions{}
	c.alone(options, (*exam).checkHashKey).has(Failure, "hash_key", "an edge gate needs", "audit.hash_key")
	options.Edge, options.Fleet = nil, &daemon.FleetOptions{}
	c.alone(options, (*exam).checkHashKey).has(Warning, "hash_key", "will refuse", "audit.hash_key")
	c.write("data/hash.key", "short")
	c.alone(options, (*exam).checkHashKey).has(Failure, "hash_key", "hash.key", "restore it")
}

func TestDataFolderUnderAFile(t *testing.T) {
	c := newClinic(t)
	c.examine(c.options(tailed+"data_dir: access.log")).has(Failure, "data.folder", "not a folder", "--data")
}

func TestShellWord(t *testing.T) {
	for word, want := range map[string]string{"/var/lib/levee": "/var/lib/levee", "a b": "'a b'", "a;b'c": `'a;b'\''c'`, "": "''"} {
		if got := shellWord(word); got != want {
			t.Errorf("%q gives %s", word, got)
		}
	}
}
