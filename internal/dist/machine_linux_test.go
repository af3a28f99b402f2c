package main

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/levee/levee/internal/testenv"
)

// machine is a real systemd with a root, a network and a control group of its own.
type machine struct {
	t   *testing.T
	pid string
}

// boot gives a machine that has the folder shared at /mnt.
func boot(t *testing.T, shared string) *machine {
	testenv.NeedRoot(t)
	testenv.Need(t, "/usr/lib/systemd/systemd")
	testenv.Need(t, "dpkg")
	var said strings.Builder
	cmd := exec.Command("sh", "testdata/boot.sh", t.TempDir(), shared)
	cmd.Stdout, cmd.Stderr = &said, &said
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS | syscall.CLONE_NEWCGROUP,
		UseCgroupFD: true, CgroupFD: newControlGroup(t), Setsid: true, Pdeathsig: syscall.SIGKILL,
	}
	check(t, cmd.Start())
	m := &machine{t, strconv.Itoa(cmd.Process.Pid)}
	t.Cleanup(func() {
		if t.Failed() && m.booted() {
			journal, _ := m.try("journalctl --no-pager --lines 80")
			t.Log(journal)
		}
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); t.Failed() {
			t.Log(said.String())
		}
	})
	// Until then, a command would still see the real root.
	if !waitFor(m.booted) {
		t.Fatal("systemd has not started")
	}
	m.eventually("systemctl is-active multi-user.target", "^active")
	return m
}

func (m *machine) booted() bool {
	name, _ := os.ReadFile("/proc/" + m.pid + "/comm")
	return string(name) == "systemd\n"
}

// newControlGroup opens a new one below this process's.
func newControlGroup(t *testing.T) int {
	mounts, err := os.ReadFile("/proc/self/mounts")
	check(t, err)
	groups, err := os.ReadFile("/proc/self/cgroup")
	check(t, err)
	mount, own := regexp.MustCompile(`(\S+) cgroup2 rw`).FindSubmatch(mounts), regexp.MustCompile(`(?m)^0::(.*)`).FindSubmatch(groups)
	if mount == nil || own == nil {
		testenv.Skip(t, "no cgroup2 file system can be written")
	}
	path, err := os.MkdirTemp(string(mount[1])+string(own[1]), "levee-test-") //nolint:usetesting // It is a control group.
	check(t, err)
	group, err := os.Open(path)
	check(t, err)
	t.Cleanup(func() {
		defer group.Close()
		var folders []string
		check(t, filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				folders = append(folders, name)
			}
			return err
		}))
		for _, folder := range slices.Backward(folders) {
			if !waitFor(func() bool { return os.Remove(folder) == nil }) {
				t.Errorf("%s could not be removed", folder)
			}
		}
	})
	return int(group.Fd())
}

// try runs a shell script there, as root.
func (m *machine) try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nsenter", "--target", m.pid, "--mount", "--pid", "--net", "--ipc", "--uts", "sh", "-ec", "cd /tmp\n"+script)
	cmd.Env, cmd.WaitDelay = []string{"PATH=/usr/sbin:/usr/bin", "HOME=/root"}, time.Second
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// run needs the script to succeed, and its output to match every pattern.
func (m *machine) run(script string, patterns ...string) string {
	m.t.Helper()
	output, err := m.try(script)
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	expect(m.t, script, output, patterns...)
	return output
}

func (m *machine) fails(script string, patterns ...string) {
	m.t.Helper()
	output, err := m.try(script)
	if err == nil {
		m.t.Fatalf("%s has succeeded:\n%s", script, output)
	}
	expect(m.t, script, output, patterns...)
}

func (m *machine) eventually(script, pattern string) {
	m.t.Helper()
	var output string
	if !waitFor(func() bool { output, _ = m.try(script); return regexp.MustCompile(pattern).MatchString(output) }) {
		m.t.Fatalf("%s never gave %q, but:\n%s", script, pattern, output)
	}
}

func waitFor(done func() bool) bool {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
