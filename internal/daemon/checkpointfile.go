package daemon

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/pipeline"
)

// A checkpoint file is the magic, a version byte, an S2 stream, and a CRC-32 of all those. Every version keeps that
// frame, so damage is never taken for a newer format. The stream holds the head as a line of JSON, then the core.
const (
	checkpointFile = "checkpoint"
	previousFile   = "checkpoint.previous"
	damagedFile    = "checkpoint.damaged"

	checkpointMagic = "levee checkpoint"
)

var errDamaged = errors.New("it is cut short or damaged")

type checkpointHead struct {
	At time.Time `json:"at"`
	// Positions are by source name.
	Positions map[string]*live.Positions `json:"positions"`
}

func encodeCheckpoint(head checkpointHead, core *pipeline.Core) ([]byte, error) {
	file := bytes.NewBuffer(append([]byte(checkpointMagic), byte(compat.Checkpoint.Version())))
	stream := s2.NewWriter(file, s2.WriterConcurrency(2), s2.WriterBlockSize(256<<10))
	err := json.NewEncoder(stream).Encode(head)
	if err == nil {
		err = core.Save(stream)
	}
	if err := errors.Join(err, stream.Close()); err != nil {
		return nil, err
	}
	return binary.BigEndian.AppendUint32(file.Bytes(), crc32.ChecksumIEEE(file.Bytes())), nil
}

// checkpointVersion gives 0 unless the frame is sound.
func checkpointVersion(data []byte) int {
	end := len(data) - crc32.Size
	if end <= len(checkpointMagic) || !bytes.HasPrefix(data, []byte(checkpointMagic)) ||
		binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return 0
	}
	return int(data[len(checkpointMagic)])
}

// checkpointStream checks the frame, and gives what it holds.
func checkpointStream(data []byte) (*bufio.Reader, error) {
	version := checkpointVersion(data)
	if version == 0 {
		return nil, errDamaged
	}
	return bufio.NewReader(s2.NewReader(bytes.NewReader(data[len(checkpointMagic)+1 : len(data)-crc32.Size]))), compat.Checkpoint.Check(version)
}

func decodeCheckpoint(data []byte, core *pipeline.Core) (head checkpointHead, note string, err error) {
	stream, err := checkpointStream(data)
	if err != nil {
		return head, "", err
	}
	line, err := stream.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &head)
	}
	if err == nil {
		note, err = core.Load(stream)
	}
	return head, note, err
}

// resume loads the newest sound checkpoint into a new core. With none, the core and the head are empty.
func (d *Daemon) resume(newCore func() *pipeline.Core) (*pipeline.Core, checkpointHead, error) {
	for _, name := range []string{checkpointFile, previousFile} {
		path := d.folder.file(name)
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if errors.Is(err, fs.ErrPermission) {
			return nil, checkpointHead{}, err
		}
		core := newCore()
		var head checkpointHead
		var note string
		if err == nil {
			head, note, err = decodeCheckpoint(data, core)
		}
		if errors.Is(err, compat.ErrNewer) {
			return nil, checkpointHead{}, fmt.Errorf("%s: %w", path, err)
		}
		if err == nil {
			if note != "" {
				d.log.Warn("part of the checkpoint does not apply", "cause", note)
			}
			return core, head, nil
		}
		d.log.Warn("a checkpoint cannot be used and is set aside; decisions and strikes are not affected",
			"file", path, "cause", errors.Join(err, os.Rename(path, d.folder.file(damagedFile))), "moved_to", damagedFile)
	}
	return newCore(), checkpointHead{}, nil
}
