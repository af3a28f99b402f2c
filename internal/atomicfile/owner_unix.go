//go:build unix

package atomicfile

import (
	"os"
	"syscall"
)

// noFollow keeps the folder's owner from having root write through a link.
const noFollow = syscall.O_NOFOLLOW

func takeOwner(file *os.File, from os.FileInfo) error {
	owner := from.Sys().(*syscall.Stat_t)
	return file.Chown(int(owner.Uid), int(owner.Gid))
}

func isRoots(info os.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Uid == 0 }
