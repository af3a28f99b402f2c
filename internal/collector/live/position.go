package live

import (
	"os"
	"time"

	"github.com/zeebo/xxh3"
)

const (
	headBytes = 1024
	seamBytes = 256
)

// Positions is all that a Tail needs to resume. It is plain data, fit for JSON and gob.
type Positions struct {
	Files []Position `json:"files,omitempty"`
	// Newest is the latest modification time seen. A rotated file that is newer has not been read.
	Newest time.Time `json:"newest"`
}

// Position is how far one file has been read. Inodes are reused and copies get new ones, so the file is known
// by its content too: by its head, and by the seam just before the offset.
type Position struct {
	// Path is the name under which the lines were written. Name is the file's latest name, after any rotation.
	Path   string `json:"path"`
	Name   string `json:"name"`
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`

	HeadBytes int    `json:"head_bytes"`
	HeadHash  uint64 `json:"head_hash"`
	SeamHash  uint64 `json:"seam_hash"`
	// Offset is the start of the next line, unless Skipping.
	Offset int64 `json:"offset"`
	// Skipping says that Offset is within a line that is being passed over.
	Skipping bool `json:"skipping,omitempty"`

	// HistoryEnd is where the lines end that were there before the first start.
	HistoryEnd int64 `json:"history_end,omitempty"`
	// Fields is the W3C #Fields line in force at Offset.
	Fields string `json:"fields,omitempty"`
	// Cut marks the copy made by copy-and-truncate, whose last line may go on in the truncated file.
	Cut bool `json:"cut,omitempty"`
	// Duplicate marks a copy of a file that is still being followed. It is not read.
	Duplicate bool `json:"duplicate,omitempty"`
}

type fileID struct{ device, inode uint64 }

func (p *Position) id() fileID { return fileID{p.Device, p.Inode} }

// heldBy says whether a file has the content that was read up to this position.
func (p *Position) heldBy(file *os.File) (bool, error) {
	if p.HeadBytes < 0 || p.HeadBytes > headBytes || p.Offset < 0 {
		return false, nil
	}
	head, err := readRange(file, 0, int64(p.HeadBytes))
	if err != nil || len(head) > 0 && xxh3.Hash(head) != p.HeadHash || len(head) < p.HeadBytes {
		return false, err
	}
	seam, err := readRange(file, p.seamStart(), p.Offset)
	return err == nil && p.matchesSeam(seam), err
}

func (p *Position) seamStart() int64 { return max(p.Offset-seamBytes, 0) }

func (p *Position) matchesSeam(seam []byte) bool {
	return int64(len(seam)) == p.Offset-p.seamStart() && (len(seam) == 0 || xxh3.Hash(seam) == p.SeamHash)
}

// moveTo sets the offset, given some text that ends there and includes the seam.
func (p *Position) moveTo(offset int64, before []byte) {
	p.Offset, p.SeamHash = offset, xxh3.Hash(before[max(len(before)-seamBytes, 0):])
}
