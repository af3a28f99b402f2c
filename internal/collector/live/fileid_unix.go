//go:build unix

package live

import (
	"io/fs"
	"syscall"
)

const canTail = true

func idOf(info fs.FileInfo) fileID {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{device: uint64(stat.Dev), inode: stat.Ino} //nolint:unconvert // Dev's type differs between systems.
}

func isDeleted(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Nlink == 0 }
