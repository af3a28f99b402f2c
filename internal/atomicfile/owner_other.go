//go:build !unix

package atomicfile

import "os"

const noFollow = 0

func takeOwner(*os.File, os.FileInfo) error { return nil }

func isRoots(os.FileInfo) bool { return true }
