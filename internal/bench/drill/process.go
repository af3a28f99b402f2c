//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
)

// process is a server or a levee. One goroutine at a time may start, signal or kill it.
type process struct {
	name, log string
	command   []string
	// abort is told if it ends by itself.
	abort func(error)

	cmd     *exec.Cmd
	ended   chan struct{}
	running atomic.Bool
}

func (p *process) start() error {
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, ended := exec.Command(p.command[0], p.command[1:]...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), secretVariable+"="+secret), log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.name, err)
	}
	p.cmd, p.ended = cmd, ended
	p.running.Store(true)
	go func() {
		defer close(ended)
		_ = cmd.Wait() // ProcessState has the result.
		if p.running.Swap(false) {
			p.abort(fmt.Errorf("%s ended by itself, with %s", p.name, cmd.ProcessState))
		}
	}()
	return nil
}

func (p *process) kill() error {
	p.running.Store(false)
	if err := p.cmd.Process.Kill(); err != nil {
		return err
	}
	<-p.ended
	return nil
}

func (p *process) hang() error   { return p.cmd.Process.Signal(syscall.SIGSTOP) }
func (p *process) resume() error { return p.cmd.Process.Signal(syscall.SIGCONT) }
func (p *process) reload() error { return p.cmd.Process.Signal(syscall.SIGHUP) }
