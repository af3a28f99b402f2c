package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/sqlitestore"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

const (
	// secret is the hash key and the API's token. It protects only invented traffic.
	secret    = "levee-benchmark-levee-benchmark-levee-benchmark"
	retention = 30 * 24 * time.Hour
	settings  = `audit: {hash_key: {env: BENCH_SECRET}, retention: %[1]s, traffic_retention: %[1]s}
admin: {token: {env: BENCH_SECRET}}
crawlers: {verify_dns: false}
`
	patience = 3 * time.Minute
)

// bench is ClickHouse, levee in front of it, and a browser's session.
type bench struct {
	*options
	scratch               string
	processes             []*exec.Cmd
	native, query, origin string
	api                   *admin.Client
	browser               *http.Client
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

// launch starts a server, and waits until it is ready.
func (b *bench) launch(ctx context.Context, ready func() error, program string, args ...string) error {
	log, err := os.Create(filepath.Join(b.scratch, filepath.Base(program)+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "BENCH_SECRET="+secret), log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("run make build servers first: %w", err)
	}
	b.processes = append(b.processes, cmd)
	if err := await(ctx, ready); err != nil {
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s: %w: %s", program, err, text[max(0, len(text)-600):])
	}
	return nil
}

func await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func (b *bench) close() error {
	for _, process := range slices.Backward(b.processes) {
		_ = process.Process.Signal(syscall.SIGTERM) // It may have exited.
		_ = process.Wait()                          // ClickHouse ends by the signal.
	}
	return os.RemoveAll(b.scratch)
}

func (b *bench) startClickHouse(ctx context.Context) error {
	native, err := freePort()
	web, webErr := freePort()
	if err = errors.Join(err, webErr); err != nil {
		return err
	}
	b.data = cmp.Or(b.data, filepath.Join(b.scratch, "clickhouse"))
	b.native, b.query = "clickhouse://127.0.0.1:"+native, "http://127.0.0.1:"+web
	return b.launch(ctx, func() error { _, err := b.sql(ctx, "SELECT 1"); return err }, "deployments/local/clickhouse", "serve", b.data, native, web)
}

func fetch(ctx context.Context, client *http.Client, method, url, body, token string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d: %.400s", response.StatusCode, answer)
	}
	return string(bytes.TrimSpace(answer)), err
}

func (b *bench) sql(ctx context.Context, statement string) (string, error) {
	return fetch(ctx, http.DefaultClient, http.MethodPost, b.query, statement, "")
}

// startLevee has levee read a quarter of an hour that ends in an attack, so that it has a model and subjects with windows.
func (b *bench) startLevee(ctx context.Context) error {
	data, log, path := filepath.Join(b.scratch, "data"), filepath.Join(b.scratch, "access.log"), filepath.Join(b.scratch, "levee.yaml")
	lines := recentLog(time.Now())
	port, err := freePort()
	err = errors.Join(err, os.WriteFile(path, fmt.Appendf(nil, settings, config.FormatDuration(retention)), 0o600), os.WriteFile(log, nil, 0o600), b.storeDecisions(ctx, data))
	if b.origin = "http://127.0.0.1:" + port; err != nil {
		return err
	}
	if b.api, err = admin.NewClient(b.origin, secret); err != nil {
		return err
	}
	counted := func(events int) func() error {
		return func() error {
			status, err := b.api.Status(ctx)
			if err == nil && (!status.Ready || status.Events < uint64(events) || status.Storage.Queued+status.ClickHouse.SpoolRows+status.ClickHouse.RollupRows > 0) {
				err = fmt.Errorf("levee has counted %d of %d events, and warns: %q", status.Events, events, status.Warnings)
			}
			return err
		}
	}
	err = b.launch(ctx, counted(0), b.levee, "run", "--enforce", "--config", path, "--data", data, "--admin", "127.0.0.1:"+port, "--tail", log, "--clickhouse", b.native)
	if err = errors.Join(err, os.WriteFile(log, []byte(strings.Join(lines, "\n")+"\n"), 0o600)); err != nil {
		return err
	}
	if err := await(ctx, counted(len(lines))); err != nil {
		return err
	}
	return b.signIn(ctx)
}

func (b *bench) signIn(ctx context.Context) error {
	link, err := b.api.ConsoleLink(ctx)
	if err != nil {
		return err
	}
	jar, err := cookiejar.New(nil)
	if b.browser = (&http.Client{Jar: jar}); err == nil {
		_, err = fetch(ctx, b.browser, http.MethodGet, link.URL, "", "")
	}
	return err
}

func recentLog(end time.Time) (lines []string) {
	w := sim.New(1)
	w.Start = end.Add(-(sim.Onset + 120) * time.Second).Truncate(time.Second)
	for _, scenario := range []func(*sim.World){sim.Readers, sim.Stuffing, sim.Flood, sim.Scanner} {
		scenario(w)
	}
	hits := w.Hits()
	for i := range hits {
		if !hits[i].Time.After(end) {
			lines = append(lines, sim.Line(&hits[i].Event))
		}
	}
	return lines
}

// storeDecisions leaves what an earlier run would have: challenges on lone addresses, and as many on a campaign's members.
func (b *bench) storeDecisions(ctx context.Context, data string) error {
	decisions, err := sqlitestore.Open(filepath.Join(data, "decisions.db"))
	if err != nil {
		return err
	}
	var change store.Change
	for n := range b.inForce {
		start := time.Now().Add(-time.Hour - time.Duration(n%3600)*time.Second).UTC()
		d := schemas.Decision{
			ID: fmt.Sprintf("%016x", n+1), Site: config.DefaultSite, Action: schemas.Challenge, Start: start, Expires: start.Add(6 * time.Hour),
			Subject:  schemas.AddressSubject(netip.AddrFrom4([4]byte{250, byte(n), byte(n >> 8), byte(n >> 16)})),
			Evidence: schemas.Evidence{Detector: "scan", Rule: "scan.paths", Summary: "Made about 40 requests for paths that do not exist within a minute."},
		}
		if n%2 == 1 {
			d.Campaign, d.Members, d.Detector, d.Rule = "0000beef", b.inForce/2, "campaign", "campaign.member"
		}
		change.Put = append(change.Put, d)
	}
	return errors.Join(decisions.Apply(ctx, change), decisions.Close())
}
