package pipeline

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/levee/levee/actions/store"
	"github.com/levee/levee/detector"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// checkpointVersion is the format of what Save writes.
const checkpointVersion = 1

// ErrNewerCheckpoint is wrapped by the error for a checkpoint that a later release wrote.
var ErrNewerCheckpoint = errors.New("the checkpoint was written by a newer levee")

type checkpointHead struct {
	Version int
	Seed    uint64
	Sites   []string
}

type checkpointCore struct {
	Clock    clock
	Busy     uint64
	Visitors match.Visitors
	Masks    []maskWatch
	Active   []bool
	Examples [numShards][]detector.Example
}

// Save writes the models, baselines and windows. Decisions and strikes are the store's to keep.
func (c *Core) Save(to io.Writer) error {
	encoder := gob.NewEncoder(to)
	if err := encoder.Encode(checkpointHead{checkpointVersion, c.seed, c.sites.names()}); err != nil {
		return err
	}
	saved := checkpointCore{Clock: c.clock, Busy: c.busy, Visitors: c.set.Visitors}
	if saved.Clock.Held = (schemas.Event{}); c.clock.Holding {
		// A held event has a query and a referer, which are never stored. Only their presence and identity count.
		saved.Clock.Held = c.observer.Redacted(c.clock.Held)
	}
	for _, site := range c.sites.all {
		saved.Masks, saved.Active = append(saved.Masks, site.masks), append(saved.Active, site.active)
		if err := site.judge.Save(encoder); err != nil {
			return err
		}
	}
	for i := range c.shards {
		saved.Examples[i] = c.shards[i].examples
	}
	if err := encoder.Encode(&saved); err != nil {
		return err
	}
	for i := range c.shards {
		if err := c.shards[i].Save(encoder); err != nil {
			return err
		}
	}
	return nil
}

// Load reads what Save wrote into a new core. If the list of sites has changed, the sites that remain keep their
// models and the subjects' windows start afresh. With another secret nothing carries over, since everything is
// filed under its hashes. The note says what was lost. After an error, discard the core.
func (c *Core) Load(from io.Reader) (note string, err error) {
	decoder := gob.NewDecoder(from)
	var head checkpointHead
	if err := decoder.Decode(&head); err != nil {
		return "", fmt.Errorf("checkpoint: %w", err)
	}
	if head.Version > checkpointVersion {
		return "", fmt.Errorf("%w: its format is %d, and this release reads %d", ErrNewerCheckpoint, head.Version, checkpointVersion)
	}
	if head.Seed != c.seed {
		return "the hash key has changed, so models and windows are learned anew", nil
	}
	names := c.sites.names()
	for _, name := range head.Sites {
		judge := detector.NewJudge(name, c.settings.Detectors, c.seed)
		if err := judge.Load(decoder); err != nil {
			return "", fmt.Errorf("checkpoint: %w", err)
		}
		if index := slices.Index(names, name); index >= 0 {
			c.sites.all[index].judge = judge
		}
	}
	var saved checkpointCore
	if err := decoder.Decode(&saved); err != nil {
		return "", fmt.Errorf("checkpoint: %w", err)
	}
	c.set.Visitors = saved.Visitors
	if !slices.Equal(head.Sites, names) || len(saved.Masks) != len(names) || len(saved.Active) != len(names) {
		for _, site := range c.sites.all {
			site.judge.ForgetSubjects()
		}
		return "the list of sites has changed, so subjects' windows start afresh", nil
	}
	saved.Clock.wall = c.clock.wall
	c.clock, c.busy = saved.Clock, saved.Busy
	if k := &c.clock; k.Holding {
		verdict := k.Observed.Verdict
		c.observer.Observe(&k.Held, c.sites.indexOf(k.Held.Site), &k.Observed)
		k.Observed.Event, k.Observed.Verdict = nil, verdict
	}
	for i, site := range c.sites.all {
		site.masks, site.active = saved.Masks[i], saved.Active[i]
	}
	for i := range c.shards {
		c.shards[i].examples = saved.Examples[i]
		if err := c.shards[i].Load(decoder); err != nil {
			return "", fmt.Errorf("checkpoint: %w", err)
		}
	}
	return "", nil
}

// Restore takes over a store's decisions and strikes. Call it after Load, so that pardons
// given since the checkpoint clear the evidence in it.
func (c *Core) Restore(state store.State) {
	c.ladder.Restore(state)
	c.ladder.LiftExempt(c.present())
	for _, standing := range state.Standings {
		if !standing.PardonedAt.IsZero() && !standing.PardonedAt.Add(pardonGrace).Before(c.clock.Latest) {
			c.forget(standing.Site, standing.Subject, standing.PardonedAt)
		}
	}
}
