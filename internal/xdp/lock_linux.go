package xdp

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/xdp/internal/filter"
)

// A name that was given up is tried again for half a second.
const lockAttempts, lockRetry = 50, 10 * time.Millisecond

// claim is a bound name. A child process has a copy of it between its fork and its exec, which outlives a plain close.
type claim struct{ *net.UnixListener }

// Close first shuts the socket down, which holds for every copy.
func (c claim) Close() error {
	raw, err := c.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
	}
	return errors.Join(err, c.UnixListener.Close())
}

// lock claims an interface with an abstract socket, which belongs to the network namespace and ends with the process.
func lock(device string) (io.Closer, error) {
	name := lockName(device)
	for range lockAttempts {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: name})
		if err == nil {
			return claim{listener}, nil
		}
		if !errors.Is(err, unix.EADDRINUSE) {
			return nil, err
		}
		if err := checkHolder(name); err == nil {
			break
		} else if !errors.Is(err, unix.ECONNREFUSED) {
			return nil, err
		}
		time.Sleep(lockRetry)
	}
	// Anyone can take such a name, and an ordinary user must not be able to keep the filter from starting.
	return io.NopCloser(nil), nil
}

func lockName(device string) string { return "@levee/xdp/" + device }

// checkHolder gives [ErrInUse] if whoever listens on the name could be a levee, and ECONNREFUSED if nobody does.
func checkHolder(name string) error {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(probe)
	if err := unix.Connect(probe, &unix.SockaddrUnix{Name: name}); errors.Is(err, unix.ECONNREFUSED) {
		return err
	} else if err != nil {
		return nil
	}
	holder, err := unix.GetsockoptUcred(probe, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || holder.Uid == 0 || int(holder.Uid) == os.Geteuid() || filter.MayAdminister(int(holder.Pid)) {
		return ErrInUse
	}
	return nil
}
