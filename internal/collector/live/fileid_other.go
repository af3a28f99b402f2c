//go:build !unix

package live

import "io/fs"

// canTail is false because rotation is followed by inode, and an open file here could not be renamed.
const canTail = false

func idOf(fs.FileInfo) fileID { return fileID{} }

func isDeleted(fs.FileInfo) bool { return false }
