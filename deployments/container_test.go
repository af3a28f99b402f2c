//go:build linux

package deployments

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// What the Dockerfile sets.
const (
	leveeUser   = 65532
	leveeFolder = "/var/lib/levee"
	leveePath   = "/usr/bin/levee"
)

// container runs commands in namespaces and a root of their own, since a test can count on neither an engine nor images.
type container struct {
	t    *testing.T
	host *host
	// standIn gives it the machine's programs in place of its image's. Otherwise its root is read-only, and holds only its mounts.
	standIn bool
	env     []string
	// mounts are by their path in the container.
	mounts map[string]mount
	// The user and the capabilities do not bind a stand-in.
	user         uint32
	capabilities []uintptr
}

// mount is a path of the machine, or else a new file system of some kind.
type mount struct {
	source, kind string
	readOnly     bool
}

func leveeContainer(t *testing.T, h *host) *container {
	return &container{t: t, host: h, user: leveeUser, mounts: map[string]mount{leveePath: {source: leveeBinary(t), readOnly: true}}}
}

func standInContainer(t *testing.T, h *host) *container {
	return &container{t: t, host: h, standIn: true, mounts: map[string]mount{}}
}

// newVolume makes a folder that a user owns.
func newVolume(t *testing.T, user int) string {
	dir := t.TempDir()
	check(t, errors.Join(os.Chmod(dir, 0o755), os.Chown(dir, user, user)))
	return dir
}

type process struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
	err   error
}

// start runs a command until the test ends, as process 1. Its program must be a path.
func (c *container) start(command ...string) *process {
	p := c.launch(command)
	c.t.Cleanup(func() {
		_ = p.cmd.Process.Kill() // It may have ended.
		if <-p.ended; c.t.Failed() {
			c.t.Logf("%s: %v\n%s", c.host.name, p.err, read(c.t, p.log))
		}
	})
	return p
}

// exec runs a command to its end.
func (c *container) exec(command ...string) (string, error) {
	p := c.launch(command)
	<-p.ended
	return read(c.t, p.log), p.err
}

// levee runs one of levee's commands, which must succeed.
func (c *container) levee(args ...string) string {
	c.t.Helper()
	text, err := c.exec(append([]string{leveePath}, args...)...)
	if err != nil {
		c.t.Fatalf("levee %q on %s: %v: %s", args, c.host.name, err, text)
	}
	return text
}

// stop ends a process as an engine does, and wants it to succeed.
func (p *process) stop(t *testing.T) {
	t.Helper()
	check(t, p.cmd.Process.Signal(syscall.SIGTERM))
	<-p.ended
	check(t, p.err)
}

func (c *container) launch(command []string) *process {
	root := c.t.TempDir()
	log, err := os.Create(root + ".log")
	check(c.t, err)
	defer log.Close()
	cmd := &exec.Cmd{Path: command[0], Args: command, Env: append([]string{}, c.env...), Dir: "/", Stdout: log, Stderr: log}
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Cloneflags: unix.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
	if !c.standIn {
		cmd.Dir, cmd.SysProcAttr.Credential = leveeFolder, &syscall.Credential{Uid: c.user, Gid: c.user}
	}
	p, started := &process{cmd: cmd, log: log.Name(), ended: make(chan struct{})}, make(chan error, 2)
	go func() {
		defer close(p.ended)
		// Do throws its thread away, and with it the mounts. The process would die with the thread, so that waits for it.
		started <- c.host.Do(func() error {
			if err := c.isolate(root); err != nil {
				return err
			}
			if err := cmd.Start(); err != nil {
				return err
			}
			started <- nil
			p.err = cmd.Wait()
			return nil
		})
	}()
	check(c.t, <-started)
	return p
}

// isolate gives the calling thread a host name, mounts and a bound on capabilities, for its child to inherit.
func (c *container) isolate(root string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWUTS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := errors.Join(unix.Sethostname([]byte(c.host.name)), unix.Mount("root", root, "tmpfs", 0, "mode=755")); err != nil {
		return err
	}
	mounts := map[string]mount{"/proc": {source: "/proc"}, "/dev": {source: "/dev"}, "/etc/hosts": {source: c.host.network.hostsFile, readOnly: true}}
	mounts["/sys"] = mount{source: "/sys", readOnly: true}
	if c.standIn {
		if err := borrowPrograms(root, mounts); err != nil {
			return err
		}
	}
	maps.Copy(mounts, c.mounts)
	for _, target := range slices.Sorted(maps.Keys(mounts)) {
		if err := mounts[target].at(root + target); err != nil {
			return fmt.Errorf("mount %s: %w", target, err)
		}
	}
	if c.standIn {
		return nil
	}
	errs := []error{unix.Mount("", root, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)}
	for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
		if !slices.Contains(c.capabilities, capability) {
			errs = append(errs, unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0))
		}
	}
	return errors.Join(errs...)
}

// borrowPrograms adds the machine's folders. Changes to /etc stay in the container, and /var and /run are empty.
func borrowPrograms(root string, mounts map[string]mount) error {
	entries, err := os.ReadDir("/")
	for _, entry := range entries {
		path := "/" + entry.Name()
		if link, notLink := os.Readlink(path); notLink == nil {
			err = errors.Join(err, os.Symlink(link, root+path))
		} else if entry.IsDir() && !slices.Contains([]string{"/etc", "/var", "/run", "/proc", "/dev"}, path) {
			mounts[path] = mount{source: path, readOnly: path != "/tmp"}
		}
	}
	for _, dir := range []string{"/etc", "/run", "/.changes", "/.work"} {
		err = errors.Join(err, os.Mkdir(root+dir, 0o755))
	}
	return errors.Join(err, unix.Mount("etc", root+"/etc", "overlay", 0, fmt.Sprintf("lowerdir=/etc,upperdir=%s/.changes,workdir=%[1]s/.work", root)))
}

func (m mount) at(target string) error {
	if m.kind != "" {
		return errors.Join(os.MkdirAll(target, 0o755), unix.Mount(m.kind, target, m.kind, 0, ""))
	}
	info, err := os.Stat(m.source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else if _, missing := os.Stat(target); missing != nil {
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
	}
	if err == nil {
		err = unix.Mount(m.source, target, "", unix.MS_BIND|unix.MS_REC, "")
	}
	if err == nil && m.readOnly {
		err = unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	return err
}
