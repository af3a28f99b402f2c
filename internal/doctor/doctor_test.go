package doctor

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/testenv"
)

const (
	password = "correct-horse"
	// patience is the limit where no server is meant to hang.
	patience = 2 * time.Minute
)

// clinic is a folder with a healthy log, in which levee has never run.
type clinic struct {
	*testing.T
	dir string
}

func newClinic(t *testing.T) *clinic {
	c := &clinic{t, t.TempDir()}
	c.write("access.log", lines(200, healthy))
	c.write("password", password)
	c.write("hash.key", strings.Repeat("k", 32))
	return c
}

func (c *clinic) must(err error) {
	if c.Helper(); err != nil {
		c.Fatal(err)
	}
}

func (c *clinic) path(name string) string { return filepath.Join(c.dir, name) }

func (c *clinic) write(name, text string) string {
	c.must(os.MkdirAll(filepath.Dir(c.path(name)), 0o700))
	c.must(os.WriteFile(c.path(name), []byte(text), 0o600))
	return c.path(name)
}

// options reads a config, to which it adds a data folder and a free admin port.
func (c *clinic) options(format string, args ...any) Options {
	c.Helper()
	text := fmt.Sprintf(format, args...)
	if !strings.Contains(text, "data_dir:") {
		text += "\ndata_dir: data"
	}
	if !strings.Contains(text, "admin:") {
		text += "\nadmin: {listen: '127.0.0.1:0'}"
	}
	file := c.write("levee.yaml", text)
	settings, err := config.Load(file)
	c.must(err)
	return Options{Options: daemon.Options{Settings: settings, Now: time.Now}, ConfigFile: file, Limit: patience}
}

const tailed = "sources: {tail: [{path: access.log}]}\n"

type outcome struct {
	*testing.T
	findings []Finding
}

func (c *clinic) examine(options Options) outcome {
	c.Helper()
	o := outcome{c.T, Run(c.Context(), options)}
	for _, f := range o.findings {
		if (f.Result == Warning || f.Result == Failure) != (f.Remedy != "") || f.Fact == "" || strings.Contains(fmt.Sprint(f), password) || strings.Contains(f.Fact, "%!") {
			c.Errorf("this lacks a fact or a remedy, or shows the password: %+v", f)
		}
	}
	return o
}

// alone runs one check on the caller's thread.
func (c *clinic) alone(options Options, check func(*exam, context.Context, *report)) outcome {
	r := new(report)
	check(newExam(c.Context(), options), c.Context(), r)
	return outcome{c.T, r.findings()}
}

func (o outcome) String() string {
	var text strings.Builder
	for _, f := range o.findings {
		fmt.Fprintf(&text, "\n%s %s %s: %s => %s", f.Result, f.Check, f.Target, f.Fact, f.Remedy)
	}
	return text.String()
}

// has wants a finding with these pieces in its fact and its remedy.
func (o outcome) has(result Result, check, fact, remedy string) outcome {
	o.Helper()
	for _, f := range o.findings {
		if f.Result == result && f.Check == check && strings.Contains(f.Target+": "+f.Fact, fact) && strings.Contains(f.Remedy, remedy) {
			return o
		}
	}
	o.Errorf("no %s of %s with %q and %q among:%s", result, check, fact, remedy, o)
	return o
}

func (o outcome) without(checks ...string) outcome {
	return outcome{o.T, slices.DeleteFunc(o.findings, func(f Finding) bool { return slices.Contains(checks, f.Check) })}
}

// troubles wants so many warnings and failures in all.
func (o outcome) troubles(want int) outcome {
	o.Helper()
	for _, f := range o.findings {
		if f.Result == Warning || f.Result == Failure {
			want--
		}
	}
	if want != 0 {
		o.Errorf("%+d warnings and failures beyond those expected:%s", -want, o)
	}
	return o
}

// runLevee returns once it is ready.
func (c *clinic) runLevee(options Options) (stop func()) {
	c.Helper()
	var started atomic.Bool
	options.Log, options.Started = slog.New(slog.DiscardHandler), func() { started.Store(true) }
	d, err := daemon.Open(options.Options)
	c.must(err)
	ctx, cancel := context.WithCancel(c.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := d.Run(ctx); err != nil {
			c.Error(err)
		}
	}()
	stop = func() { cancel(); <-ended }
	c.Cleanup(stop)
	c.until("levee is ready", func() bool { return c.Failed() || started.Load() && (options.Edge != nil || len(d.NotReady()) == 0) })
	return stop
}

func (c *clinic) until(what string, holds func() bool) {
	c.Helper()
	poll, deadline := time.NewTicker(50*time.Millisecond), time.After(patience)
	defer poll.Stop()
	for !holds() {
		select {
		case <-poll.C:
		case <-deadline:
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

// contents describes every file and folder.
func (c *clinic) contents() (all string) {
	c.must(filepath.Walk(c.dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			all += fmt.Sprintln(path, info.Mode(), info.Size(), info.ModTime())
		}
		return err
	}))
	return all
}

// certificate writes a key and its self-signed certificate for 127.0.0.1, which has been valid for a year.
func (c *clinic) certificate(name string, left time.Duration) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	c.must(err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().Add(left)}
	template.Subject.CommonName = name
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	c.must(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	c.must(err)
	return c.write(name, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
}

const day = 24 * time.Hour

// vacant is a loopback address that is this test's, and at which nothing listens.
func (c *clinic) vacant() string { return "127.0.0.1:" + testenv.ReservePorts(c, 1)[0] }

func shifted(by time.Duration) func() time.Time {
	return func() time.Time { return time.Now().Add(by) }
}
