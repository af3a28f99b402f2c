package daemon

import (
	"errors"
	"fmt"
	"time"

	"github.com/levee/levee/internal/collector/live"
)

const (
	minCheckpointGap = 3 * time.Second
	// restPerCost keeps checkpoints to 3% of the time.
	restPerCost = 33
)

var errOutcomesLost = errors.New("decisions made before it are not on disk")

// checkpoints is the core's account of its checkpoints.
type checkpoints struct {
	positions map[string]*live.Positions
	// dirty says that something has happened since the latest one, and modelled how many sites had a model in it.
	dirty    bool
	modelled int
	nextAt   time.Time
	// writing is set while one is on its way to disk, and gets its result.
	writing chan checkpointResult
	latest  checkpointResult
}

type checkpointResult struct {
	at    time.Time
	bytes int
	cost  time.Duration
	err   error
	// skipped says that err is the journal's.
	skipped bool
}

func (d *Daemon) checkpointIfDue(now time.Time, modelled int) {
	c := &d.loop.checkpoints
	if due := c.dirty && !now.Before(c.nextAt) || modelled > c.modelled; !due || c.writing != nil {
		return
	}
	if state := d.journal.look(); state.failure == nil && !state.behind {
		c.modelled = modelled
		d.beginCheckpoint()
	}
}

// beginCheckpoint encodes the core in memory, so that a slow disk cannot hold it up. The file is written once
// the outcomes so far are durable, because the lines that led to them will not be read again.
func (d *Daemon) beginCheckpoint() {
	defer d.meters.checkpointing.Since(time.Now())
	c, began := &d.loop.checkpoints, d.now()
	gaps := d.journal.look().gaps
	durable := d.journal.commit(d.take())
	data, err := encodeCheckpoint(checkpointHead{At: began.UTC(), Positions: c.positions}, d.loop.core)
	result := checkpointResult{at: began, bytes: len(data), cost: d.now().Sub(began), err: err}
	done := make(chan checkpointResult, 1)
	c.dirty, c.writing = false, done
	go func() {
		if err := <-durable; err != nil || d.journal.look().gaps != gaps {
			result.err, result.skipped = errors.Join(errOutcomesLost, err), true
		}
		if result.err == nil {
			began := d.now()
			result.err = d.folder.replace(checkpointFile, data, previousFile)
			result.cost += d.now().Sub(began)
		}
		done <- result
	}()
}

func (d *Daemon) endCheckpoint(result checkpointResult) {
	c := &d.loop.checkpoints
	c.writing, c.nextAt = nil, d.now().Add(max(minCheckpointGap, restPerCost*result.cost))
	switch {
	case result.err == nil:
		if c.latest.err != nil {
			d.log.Info("checkpoints work again")
		}
		c.latest = result
	case result.skipped:
		c.dirty = true
	default:
		if c.latest.err == nil {
			d.log.Error("a checkpoint failed; detection goes on, and it is retried", "error", result.err)
		}
		c.dirty, c.latest.err = true, result.err
		d.journal.update(func(s *journalState) { s.errors++ })
	}
}

// lastCheckpoint is taken at shutdown, whether or not anything is new.
func (d *Daemon) lastCheckpoint() error {
	c := &d.loop.checkpoints
	if c.writing != nil {
		d.endCheckpoint(<-c.writing)
	}
	err := errOutcomesLost
	d.watchRedis()
	if d.mendStore(d.loop.core.Court); !d.journal.look().behind {
		d.beginCheckpoint()
		err = (<-c.writing).err
	}
	if err != nil {
		return fmt.Errorf("no checkpoint was saved, so the next start reads files again from the one before: %w", err)
	}
	return nil
}
