package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/archive"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/tombstone"
)

const (
	tombstonesFile = "forgotten.json"
	// A tombstone lasts at least minStoneLife, since the gateway's old logs may be read again.
	minStoneLife = 365 * 24 * time.Hour
	syncEvery    = time.Minute
)

// hotStore is the audit's own back end, behind any spool.
type hotStore interface {
	archive.Hot
	CountCovered(ctx context.Context, stones tombstone.Stones) (tombstone.Rows, error)
	// Erase deletes for good the rows that stones cover. A store that is shared also keeps the stones, and heeds them.
	Erase(ctx context.Context, stones tombstone.Stones) error
}

// sharedStore is one that other levees write to.
type sharedStore interface {
	Tombstones(ctx context.Context) (tombstone.Stones, error)
}

// graveyard keeps the tombstones, and knows which stores have acted on them.
type graveyard struct {
	*tombstone.Register
	hot hotStore
	// erasing is held while rows are erased from the hot store or restored into it.
	erasing sync.Mutex
	// mu guards the file, the spool's sifting, and the stones that the hot store and the spool are rid of.
	mu             sync.Mutex
	erased, sifted tombstone.Stones
	problem        atomic.Pointer[error]
}

type savedStones struct {
	Version int `json:"version"`
	// Stones are all, and Pending those whose rows may still be in the hot store.
	Stones  tombstone.Stones `json:"stones"`
	Pending tombstone.Stones `json:"pending,omitempty"`
}

func readStones(dataDir string) (saved savedStones, err error) {
	path := filepath.Join(dataDir, tombstonesFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	} else if err != nil {
		return saved, err
	}
	if err := compat.Tombstones.CheckJSON(text); err != nil {
		return saved, fmt.Errorf("%s: %w", path, err)
	}
	if err := json.Unmarshal(text, &saved); err != nil {
		return saved, fmt.Errorf("%s is damaged (%w); restore it, or move it away and forget those subjects again", path, err)
	}
	return saved, nil
}

// openGraveyard comes before anything reads a log or writes the audit.
func (f *folder) openGraveyard(settings *config.Config) error {
	saved, err := readStones(f.path)
	if err != nil {
		return err
	}
	g := &f.forgotten
	g.hot, _ = f.backEnd().(hotStore) // Both back ends are one.
	g.Register = tombstone.NewRegister(f.keys.Digests, max(minStoneLife, settings.Archive.Retention)+tombstone.Margin)
	g.Add(saved.Stones)
	g.erased = saved.Stones.Beyond(saved.Pending)
	return nil
}

// backEnd is the audit without its spool.
func (f *folder) backEnd() audit.Log {
	if f.spool != nil {
		return f.spool.Remote()
	}
	return f.audit
}

// settleStones saves the tombstones, and takes their rows out of the spool. erased are those that the hot store is now rid of.
func (f *folder) settleStones(erased tombstone.Stones) error {
	g := &f.forgotten
	g.mu.Lock()
	defer g.mu.Unlock()
	stones := g.Stones()
	g.erased = g.erased.With(erased)
	if len(stones) == 0 {
		return f.remove(tombstonesFile)
	}
	if err := saveJSON(f, tombstonesFile, &savedStones{compat.Tombstones.Version(), stones, stones.Beyond(g.erased)}); err != nil {
		return fmt.Errorf("save the tombstone: %w", err)
	}
	if f.spool != nil && len(stones.Beyond(g.sifted)) > 0 {
		if _, err := f.spool.Erase(stones); err != nil {
			return err
		}
	}
	g.sifted = stones
	return nil
}

// eraseRows follows a flush of the journal, after which no row that the stones cover is on its way.
func (f *folder) eraseRows(ctx context.Context, stones tombstone.Stones) error {
	g := &f.forgotten
	g.erasing.Lock()
	defer g.erasing.Unlock()
	if err := g.hot.Erase(ctx, stones); err != nil {
		return err
	}
	return f.settleStones(stones)
}

// keepTombstones acts on those that come from the court or from other levees, and finishes erasures that failed.
func (d *Daemon) keepTombstones(ctx context.Context) {
	g, ticker := &d.folder.forgotten, time.NewTicker(tickEvery)
	defer ticker.Stop()
	for next := d.now(); ; {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-g.Changed:
			// A write that is under way may still have rows for the spool.
			_ = d.flush(ctx)
			if err = d.folder.settleStones(nil); err == nil {
				continue
			}
		case <-ticker.C:
			if d.now().Before(next) {
				continue
			}
			err = d.syncTombstones(ctx)
			next = d.now().Add(syncEvery)
		}
		g.problem.Store(&err)
	}
}

func (d *Daemon) syncTombstones(ctx context.Context) error {
	f, g := d.folder, &d.folder.forgotten
	g.Expire(d.now())
	if shared, ok := g.hot.(sharedStore); ok {
		ctx, cancel := context.WithTimeout(ctx, syncEvery)
		defer cancel()
		// An outage of ClickHouse has a warning of its own.
		if stones, err := shared.Tombstones(ctx); err == nil {
			g.mu.Lock()
			g.erased = g.erased.With(stones.Beyond(g.Stones()))
			g.mu.Unlock()
			g.Add(stones.Kept(d.now()))
		}
	}
	g.mu.Lock()
	pending, unsettled := g.Stones().Beyond(g.erased), len(g.Stones().Beyond(g.sifted)) > 0
	g.mu.Unlock()
	switch {
	case len(pending) > 0:
		return errors.Join(d.flush(ctx), f.settleStones(nil), f.eraseRows(ctx, pending))
	case unsettled:
		return f.settleStones(nil)
	}
	return nil
}
