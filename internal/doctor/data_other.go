//go:build !linux && !darwin && !freebsd

package doctor

import (
	"errors"
	"io/fs"
)

// Rights cannot be asked for here without using them.
func mayRead(string) error  { return nil }
func mayWrite(string) error { return nil }

func ownerOf(fs.FileInfo) int { return 0 }

func freeSpace(string) (uint64, error) { return 0, errors.ErrUnsupported }
