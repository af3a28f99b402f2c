package kafka

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/compat"
)

const (
	// checkPeriod is how often a tail that has nothing to send is asked for its troubles.
	checkPeriod = time.Second
)

// TailOptions configure ShipTail.
type TailOptions struct {
	// Path is a file or a glob. It need not match anything yet.
	Path string
	// Folder keeps the position, in a file of its own for each path and topic.
	Folder string
	// FromEnd leaves out the lines that are there at the very first start.
	FromEnd bool
	// Input only serves to keep several files in step, and to mend a line that a rotation cut in two.
	Input collector.Options
	// Progress, if set, gets the counts so far each time that a position has been saved.
	Progress func(Shipped)
	// Trouble, if set, is told from another goroutine of files that cannot be read, which do not end the tail.
	Trouble func(string)
}

// tailState is what a tail's file holds.
type tailState struct {
	Version   int             `json:"version"`
	Positions *live.Positions `json:"positions"`
	packer
}

// ShipTail follows files and sends their lines as ShipFiles does, until the context ends, and then returns nil.
// The position is saved only after an acknowledgement, so no crash or outage loses a line that is still on disk.
func (t *Topic) ShipTail(ctx context.Context, options TailOptions) (counts Shipped, err error) {
	path, err := filepath.Abs(options.Path)
	if err != nil {
		return counts, err
	}
	name := sha256.Sum256([]byte(t.topic.Name() + " " + path))
	file := filepath.Join(options.Folder, fmt.Sprintf("ship-%x.json", name[:8]))
	lock, err := lockState(file, path)
	if err != nil {
		return counts, err
	}
	defer lock.Close()
	state, err := loadState(file)
	if err != nil {
		return counts, err
	}
	following := live.TailOptions{Path: path, Input: options.Input, Resume: state.Positions, Raw: true}
	if !options.FromEnd {
		following.History = math.MaxInt64
	}
	tail, err := live.NewTail(following)
	if err != nil {
		return counts, err
	}
	defer watch(tail, options.Trouble)()

	reached := false
	err = tail.Run(ctx, func(batch live.Batch) error {
		state.pack(batch, &counts)
		if err := t.send(ctx, state.take(), &counts); err != nil {
			return err
		}
		if err := state.save(file); err != nil {
			return fmt.Errorf("save the position: %w", err)
		}
		if options.Progress != nil {
			options.Progress(counts)
		}
		if reached {
			return nil
		}
		// A missing topic must show at once, even if the log is quiet.
		reached = true
		_, err := t.topic.Partitions(ctx)
		return err
	})
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = nil
	}
	return counts, err
}

func (s *tailState) pack(batch live.Batch, counts *Shipped) {
	for _, line := range batch.Raw {
		switch {
		case errors.Is(line.Lost, collector.ErrTooLong):
			counts.TooLong++
		case line.Lost != nil:
			counts.Unfinished++
		default:
			s.add(line.Path, line.Fields, line.Text, counts)
		}
	}
	s.Positions = batch.Positions
	s.abandon(func(path string) bool {
		return !slices.ContainsFunc(s.Positions.Files, func(p live.Position) bool { return p.Path == path })
	}, counts)
}

// watch reports each change for the worse in a tail's status, until stop is called.
func watch(tail *live.Tail, trouble func(string)) (stop func()) {
	if trouble == nil {
		return func() {}
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		var known live.Status
		for running := true; running; {
			select {
			case <-stopping:
				running = false
			case <-time.After(checkPeriod):
			}
			status := tail.Status()
			if status.LastError != known.LastError {
				trouble(status.LastError)
			}
			if status.Waiting && !known.Waiting {
				trouble("there is no such file to read; waiting for one")
			}
			known = status
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

func lockState(file, path string) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	lock := flock.New(file + ".lock")
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("data folder: %w", err)
	case !locked:
		return nil, fmt.Errorf("%s is already being shipped to this topic from the data folder %s", path, filepath.Dir(file))
	}
	return lock, nil
}

func loadState(file string) (*tailState, error) {
	state := &tailState{Version: compat.ShipPosition.Version()}
	data, err := os.ReadFile(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return state, nil
	case err != nil:
		return nil, err
	case compat.ShipPosition.CheckJSON(data) != nil:
		return nil, fmt.Errorf("%s: %w", file, compat.ShipPosition.CheckJSON(data))
	case json.Unmarshal(data, state) != nil || state.Positions == nil || slices.Contains(state.Held, nil):
		return nil, fmt.Errorf("the position in %s is damaged; delete that file to start afresh", file)
	}
	return state, nil
}

// save does not sync the folder: an older position only sends some lines twice.
func (s *tailState) save(file string) error {
	draft, err := os.OpenFile(file+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(draft).Encode(s), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), file)
}
