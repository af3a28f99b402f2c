//go:build linux

package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

// asDrill makes the test binary the drill itself.
const asDrill = "LEVEE_TEST_AS_DRILL"

func TestMain(m *testing.M) {
	if os.Getenv(asDrill) != "" {
		main()
		return
	}
	m.Run()
}

func TestShortDrill(t *testing.T) {
	testenv.Network(t) // It skips the test where no namespace can be made.
	testenv.NeedServers(t)
	dir := t.TempDir()
	levee := filepath.Join(dir, "levee")
	if err := testenv.BuildLevee(levee); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-short", "-levee", levee)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), asDrill+"=1", "TMPDIR="+dir), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := cmd.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		logs, _ := filepath.Glob(filepath.Join(dir, "*", "*.log"))
		for _, log := range logs {
			text, _ := os.ReadFile(log)
			text = regexp.MustCompile(`(?m)^.*(decision|why=).*\n`).ReplaceAll(text, nil)
			t.Logf("the end of %s:\n%s", filepath.Base(log), bytes.TrimSpace(text[max(0, len(text)-6000):]))
		}
		t.Fatal(err)
	}
	for _, check := range []string{
		"SYN flood", "Botnet", "Slow requests",
		"The judge's worker is killed", "The broker is restarted", "Redis is stopped", "Redis hangs", "ClickHouse is stopped", "ClickHouse hangs",
		"The spool's disk is full", "A bad config is pushed",
		"Page views served", "Innocent bans", "Audit rows lost", "Audit rows twice",
	} {
		if !regexp.MustCompile(`(?m)^` + met + ` +` + check + `  `).Match(output) {
			t.Errorf("the report does not pass %q", check)
		}
	}
	if left, _ := filepath.Glob(filepath.Join(dir, "levee-drill-*")); len(left) > 0 {
		t.Errorf("it has left %s", left)
	}
}

func TestWrongUsage(t *testing.T) {
	for args, want := range map[string]string{
		"sook": `no mode "sook"`, "-for 1h": "not defined", "soak -short": "not defined", "soak -for 30": "invalid value", "soak -for 1m": "goes from 12m to 24h",
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
