//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// logsVariable names the folder for logs, and tells the process that it is the one inside the namespaces.
const logsVariable = "LEVEE_DRILL_LOGS"

const needsRoot = "it needs root, to make namespaces, mount a small disk and attach XDP"

// errInside is a failure that the process inside has already explained.
var errInside = errors.New("the drill failed")

// supervise runs this program again, as the first process of new network, mount and process namespaces. When that ends,
// however it does, the kernel ends all that it started and removes their links, filters and mounts.
func supervise(o *options) error {
	if os.Geteuid() != 0 {
		return errors.New(needsRoot)
	}
	if _, err := exec.LookPath(o.levee); err != nil {
		return fmt.Errorf("run make build first: %w", err)
	}
	logs, err := os.MkdirTemp("", "levee-drill-")
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cmd := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), logsVariable+"="+logs), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL, Setsid: true}
	if err := cmd.Start(); err != nil {
		return errors.Join(fmt.Errorf("%s: %w", needsRoot, err), os.Remove(logs))
	}
	switch err = cmd.Wait(); {
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	case cmd.ProcessState.ExitCode() == 1:
		err = errInside
	}
	if o.keep || err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "The logs are in", logs)
		return err
	}
	return errors.Join(err, os.RemoveAll(logs))
}

// keepMountsPrivate also gives the namespace a /proc of its own.
func keepMountsPrivate() error {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is for the drill's own use; unset it", logsVariable)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the mounts private: %w", err)
	}
	return mount("proc", "/proc", "")
}

func mount(kind, dir, options string) error {
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		err = unix.Mount(kind, dir, kind, 0, options)
	}
	if err != nil {
		return fmt.Errorf("mount %s on %s: %w", kind, dir, err)
	}
	return nil
}
