package main

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/testenv/frame"
	"github.com/levee/levee/internal/testenv/netns"
	"github.com/levee/levee/internal/xdp"
	"github.com/levee/levee/schemas"
)

func TestXDPStatusAndDetach(t *testing.T) {
	const abuser = "203.0.113.30"
	pair, path := testenv.Network(t), filepath.Join(t.TempDir(), "levee.yaml")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	expect := func(status int, want string, args ...string) {
		t.Helper()
		var output strings.Builder
		check(pair.Server.Do(func() error {
			if got := run(t.Context(), append([]string{"xdp"}, args...), env{stdout: &output, stderr: &output}); got != status || !strings.Contains(output.String(), want) {
				t.Errorf("%q exited %d with %q, want %d with %q", args, got, &output, status, want)
			}
			return nil
		}))
	}
	passes := func() bool {
		passed, err := pair.Deliver(frame.Frame{Source: abuser}.Bytes())
		check(err)
		return passed[0]
	}
	check(os.WriteFile(path, fmt.Appendf(nil, "enforce: ban\nxdp: {interface: %s, pin_dir: %s/levee}", netns.ServerDevice, pair.BPFFS), 0o600))
	settings, err := config.Load(path)
	check(err)

	var enforcer *xdp.Enforcer
	check(pair.Server.Do(func() (err error) {
		if enforcer, err = xdp.Open(xdp.Options{Settings: &settings}); err != nil {
			return err
		}
		redisstore.Sink(enforcer).Reset([]*schemas.Decision{{
			ID: "1", Site: schemas.AllSites, Subject: schemas.AddressSubject(netip.MustParseAddr(abuser)), Action: schemas.Ban, Expires: time.Now().Add(time.Hour),
		}})
		// Run writes what it has before it returns.
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		enforcer.Run(ended)
		return nil
	}))
	expect(exitFailed, "stop that first", "detach", "--config", path)
	if check(enforcer.Close()); passes() {
		t.Error("the ban ended with the enforcer")
	}
	expect(exitDone, "(native)\nBans:             1\n", "status", "--config", path)
	expect(exitDone, "dropped:  1 by bans", "status", "--config", path, netns.ServerDevice)
	if expect(exitDone, "drops nothing", "pause", "--config", path); !passes() {
		t.Error("the paused filter drops")
	}
	if expect(exitDone, "again", "resume", "--config", path); passes() {
		t.Error("the resumed filter does not drop")
	}
	if expect(exitDone, "Removed", "detach", "--config", path); !passes() {
		t.Error("the ban outlived the detach")
	}
	expect(exitDone, "has no packet filter", "detach", "--config", path)
	expect(exitFailed, "has no packet filter", "status", "--config", path)
	expect(exitUsage, "name an interface", "detach")
	expect(exitUsage, "not the name of a network interface", "detach", "--config", path, "..")
}
