package pipeline

import (
	"fmt"
	"io"
	"slices"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/loosegob"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

type checkpointHead struct {
	Seed     uint64
	Sites    []string
	Rollouts savedRollouts
}

type savedCourt struct {
	Visitors match.Visitors
	Masks    []maskWatch
	Active   []bool
	Book     rollup.Book
}

type savedCounter struct {
	Busy     uint64
	Examples [NumShards][]detector.Example
	Sheet    rollup.Sheet
}

// Save writes the models, baselines and windows. Decisions and strikes are the store's to keep.
func (c *Core) Save(to io.Writer) error {
	encoder := loosegob.NewEncoder(to)
	c.counter.handClients()
	if err := c.saveJudges(encoder); err != nil {
		return err
	}
	saved := c.clock
	if saved.Held = (schemas.Event{}); saved.Holding {
		// A held event has a query and a referer, which are never stored. Only their presence and identity count.
		saved.Held = c.counter.observer.Redacted(c.clock.Held)
	}
	if err := encoder.Encode(&saved); err != nil {
		return err
	}
	return c.counter.save(encoder)
}

// Load reads what Save wrote into a new core. If the list of sites has changed, the sites that remain keep their
// models and the subjects' windows start afresh. With another secret nothing carries over, since everything is
// filed under its hashes. The note says what was lost. After an error, discard the core.
func (c *Core) Load(from io.Reader) (note string, err error) {
	decoder := loosegob.NewDecoder(from)
	note, err = c.loadJudges(decoder)
	c.directShards()
	if c.lendModels(); note != "" || err != nil {
		return note, err
	}
	k := &c.clock
	*k = clock{wall: k.wall}
	if err := decoder.Decode(k); err != nil {
		return "", fmt.Errorf("checkpoint: %w", err)
	}
	if k.Holding {
		verdict := k.Observed.Verdict
		c.counter.observer.Observe(&k.Held, c.counter.hosts.Site(k.Held.Site), &k.Observed)
		k.Observed.Event, k.Observed.Verdict = nil, verdict
	}
	return "", c.counter.load(decoder)
}

func (c *Court) saveJudges(encoder *loosegob.Encoder) error {
	rollouts, err := c.savedRollouts()
	if err != nil {
		return err
	}
	if err := encoder.Encode(checkpointHead{c.seed, c.settings.SiteNames(), rollouts}); err != nil {
		return err
	}
	saved := savedCourt{Visitors: c.set.Visitors, Book: c.book}
	for _, site := range c.sites {
		saved.Masks, saved.Active = append(saved.Masks, site.masks), append(saved.Active, site.active)
		if err := site.judge.Save(encoder); err != nil {
			return err
		}
	}
	return encoder.Encode(&saved)
}

// loadJudges gives a note if what follows the judges is filed under keys that no longer apply.
func (c *Court) loadJudges(decoder *loosegob.Decoder) (note string, err error) {
	var head checkpointHead
	if err := decoder.Decode(&head); err != nil {
		return "", fmt.Errorf("checkpoint: %w", err)
	}
	r := &head.Rollouts
	c.policies, c.policyOutcomes, c.modelOutcomes, c.noticed = r.Policies, r.PolicyOutcomes, r.ModelOutcomes, r.Noticed
	defer c.arm()
	if head.Seed != c.seed {
		return "the hash key has changed, so models and windows are learned anew", nil
	}
	names := c.settings.SiteNames()
	for _, name := range head.Sites {
		judge := detector.NewJudge(name, c.settings.Detectors, c.seed)
		if err := judge.Load(decoder); err != nil {
			return "", fmt.Errorf("checkpoint: %w", err)
		}
		if index := slices.Index(names, name); index >= 0 {
			c.sites[index].judge = judge
		}
	}
	var saved savedCourt
	if err := decoder.Decode(&saved); err != nil {
		return "", fmt.Errorf("checkpoint: %w", err)
	}
	// A data folder that was copied to a second host must not bring its origin along.
	saved.Book.Origin = c.book.Origin
	c.set.Visitors, c.book = saved.Visitors, saved.Book
	if !slices.Equal(head.Sites, names) || len(saved.Masks) != len(names) || len(saved.Active) != len(names) {
		for _, site := range c.sites {
			site.judge.ForgetSubjects()
		}
		return "the list of sites has changed, so subjects' windows start afresh", nil
	}
	for i, site := range c.sites {
		site.masks, site.active = saved.Masks[i], saved.Active[i]
	}
	return "", c.loadTrials(r)
}

func (c *counter) save(encoder *loosegob.Encoder) error {
	saved := savedCounter{Busy: c.busy, Sheet: c.sheet}
	for i := range c.shards {
		saved.Examples[i] = c.shards[i].examples
	}
	err := encoder.Encode(&saved)
	for i := 0; i < len(c.shards) && err == nil; i++ {
		err = c.shards[i].Save(encoder)
	}
	return err
}

func (c *counter) load(decoder *loosegob.Decoder) error {
	var saved savedCounter
	err := decoder.Decode(&saved)
	c.busy, c.sheet = saved.Busy, saved.Sheet
	for i := 0; i < len(c.shards) && err == nil; i++ {
		c.shards[i].examples = saved.Examples[i]
		err = c.shards[i].Load(decoder)
	}
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	return nil
}

// State gives the decisions held, ended ones too, the strikes and pardons, and the pages of visitors.
func (c *Court) State() store.State {
	state := c.ladder.State()
	state.Visitors = c.VisitorPages()
	return state
}

// Restore takes over a store's decisions and strikes. Call it after Load, so that pardons
// given since the checkpoint clear the evidence in it.
func (c *Court) Restore(state store.State) {
	c.ladder.Restore(state)
	c.ladder.LiftExempt(c.present())
	var undone []store.Standing
	for _, standing := range state.Standings {
		if !standing.AmendedAt.IsZero() && !standing.AmendedAt.Add(pardonGrace).Before(c.clock.Latest) {
			undone = append(undone, standing)
		}
		if !standing.PardonedAt.IsZero() && !standing.PardonedAt.Add(pardonGrace).Before(c.clock.Latest) {
			c.forget(standing.Site, standing.Subject, standing.PardonedAt)
		}
	}
	c.clearEvidence(undone)
}
