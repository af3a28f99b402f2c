package daemon

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/levee/levee/internal/atomicfile"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/control"
)

const (
	pauseFile     = "pause.json"
	maxPauseBytes = 64 << 10
	// anyReader lets levee read what root has written for it. The folder keeps others out.
	anyReader = 0o644
)

// pauseRecord is the latest order, and what levee pause needs to know of a levee that is dead.
type pauseRecord struct {
	Version int           `json:"version"`
	Order   control.Pause `json:"order,omitzero"`
	Filters []filterPlace `json:"filters,omitempty"`
	// KernelOwed says that the filters' switches may be on for an order of levee's, and must be turned off after it.
	KernelOwed  bool `json:"kernel_owed,omitempty"`
	SharesRedis bool `json:"shares_redis,omitempty"`
	// RedisPrefix lets a command that has only the URL find the right keys.
	RedisPrefix string `json:"redis_prefix,omitempty"`
}

// filterPlace is where a packet filter can be found.
type filterPlace struct {
	Interface string `json:"interface"`
	PinDir    string `json:"pin_dir"`
}

func (f filterPlace) settings() config.XDP {
	return config.XDP{Interface: f.Interface, PinDir: f.PinDir}
}

func (r *pauseRecord) equals(other *pauseRecord) bool {
	return r.Version == other.Version && !r.Order.Supersedes(&other.Order) && slices.Equal(r.Filters, other.Filters) &&
		r.KernelOwed == other.KernelOwed && r.SharesRedis == other.SharesRedis && r.RedisPrefix == other.RedisPrefix
}

// readPause takes a damaged file for a pause, since it may have been one.
func (f *folder) readPause() (pauseRecord, error) {
	file, err := atomicfile.OpenToRead(f.file(pauseFile))
	if errors.Is(err, fs.ErrNotExist) {
		return pauseRecord{Version: compat.Pause.Version()}, nil
	}
	if err != nil {
		return pauseRecord{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxPauseBytes))
	info, statErr := file.Stat()
	if err := errors.Join(err, statErr); err != nil {
		return pauseRecord{}, err
	}
	if err := compat.Pause.CheckJSON(data); err != nil {
		return pauseRecord{}, fmt.Errorf("%s: %w", file.Name(), err)
	}
	var record pauseRecord
	if json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &record) != nil || record.Version < 1 {
		return pauseRecord{Order: control.Pause{Paused: true, At: info.ModTime().UTC(), Author: "levee", Reason: pauseFile + " was damaged."}}, nil
	}
	return record, nil
}

func (f *folder) writePause(record *pauseRecord) error {
	if err := saveJSON(f, pauseFile, record); err != nil || f.lock != nil {
		return err
	}
	// os.Chmod would follow a link that the folder's owner had put there meanwhile.
	file, err := atomicfile.Open(f.file(pauseFile), os.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(file.Chmod(anyReader), file.Close())
}
