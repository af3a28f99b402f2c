//go:build linux || darwin || freebsd

package doctor

import (
	"fmt"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

func mayRead(path string) error  { return may("read", path, unix.R_OK) }
func mayWrite(path string) error { return may("write to", path, unix.W_OK) }

func may(verb, path string, mode uint32) error {
	if err := unix.Faccessat(unix.AT_FDCWD, path, mode, unix.AT_EACCESS); err != nil {
		return fmt.Errorf("this user cannot %s %s: %w", verb, path, err)
	}
	return nil
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

func freeSpace(path string) (uint64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(path, &disk)
	return uint64(max(disk.Bavail, 0)) * uint64(disk.Bsize), err //nolint:unconvert // The types differ by system.
}
