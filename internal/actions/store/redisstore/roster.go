package redisstore

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/wake"
)

const (
	// An enforcer reports when it has followed further, but rests for reportRest, and at least every reportEvery.
	reportRest, reportEvery = 20 * time.Millisecond, time.Second
	// silentAfter is when an enforcer no longer counts as alive, and strikeOffAfter when it is no longer listed.
	silentAfter, strikeOffAfter = 5 * time.Second, 10 * time.Minute
	maxEnforcers                = 4096
	maxNameBytes                = 256
)

// Enforcer is a follower that has announced itself.
type Enforcer struct {
	Name, About string
	// Current says that it had every change that Redis had when it was asked about.
	Current bool
	// Silent says that it has not reported for five seconds.
	Silent bool
	// PauseAt is the time of the latest order to pause or to resume that it has applied.
	PauseAt time.Time
	// Policy is the version that it runs, or 0.
	Policy int
}

// SyncSink is a [Sink] that applies changes after its calls have returned.
type SyncSink interface {
	// Sync waits until those so far are applied. It is called from a goroutine of its own.
	Sync(ctx context.Context) error
}

// rosterEntry is the JSON under an enforcer's name. Every version has Version and Time.
type rosterEntry struct {
	Version int       `json:"version"`
	About   string    `json:"about"`
	Time    time.Time `json:"time"`
	// Loaded says that there is a position.
	Loaded  bool      `json:"loaded"`
	Offset  uint64    `json:"offset"`
	Mark    string    `json:"mark"`
	PauseAt time.Time `json:"pause_at,omitzero"`
	Policy  int64     `json:"policy,omitempty"`
}

type announcement struct{ name, about string }

// Announce lists this follower among the enforcers for as long as it runs, so that levee can tell a person whether
// an order has reached it. The name must be its own and stay the same, and what is said about it may change.
// Each is cut to 256 bytes. Call it at any time.
func (f *Follower) Announce(name, about string) {
	f.announced.Store(&announcement{name[:min(len(name), maxNameBytes)], about[:min(len(about), maxNameBytes)]})
	f.nudge()
}

func (f *Follower) nudge() { wake.Nudge(f.moved) }

// attend reports until the context ends, and then signs off.
func (f *Follower) attend(ctx context.Context) {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	applied := &report{}
	for leaving := false; !leaving; {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-f.moved:
		}
		leaving = ctx.Err() != nil
		if self := f.announced.Load(); self != nil {
			if latest, obeyed := *f.report.Load(), f.pause.obeyed.Load(); f.sinkSettles(ctx) {
				applied, latest.pauseAt = &latest, *obeyed
			}
			f.sign(context.WithoutCancel(ctx), self, applied, leaving)
			time.Sleep(reportRest)
		}
	}
}

// sinkSettles gives up soon, so that a slow sink shows as behind and not as silent.
func (f *Follower) sinkSettles(ctx context.Context) bool {
	sink, slow := f.sink.(SyncSink)
	ctx, cancel := context.WithTimeout(ctx, reportEvery)
	defer cancel()
	return !slow || sink.Sync(ctx) == nil
}

// sign gives no error, since a report that fails shows as silence.
func (f *Follower) sign(ctx context.Context, self *announcement, r *report, leaving bool) {
	ctx, cancel := context.WithTimeout(ctx, reportEvery)
	defer cancel()
	roster, pipe := f.client.key("enforcers"), f.client.redis.Pipeline()
	if leaving {
		pipe.HDel(ctx, roster, self.name)
	} else if entry, err := json.Marshal(rosterEntry{compat.RedisEnforcers.Version(), self.about, time.Now(), r.snapshots > 0, r.at.offset, r.at.mark, r.pauseAt, f.policy.Load()}); err == nil {
		pipe.HSet(ctx, roster, self.name, entry)
		pipe.PExpire(ctx, roster, strikeOffAfter)
	}
	_, _ = pipe.Exec(ctx)
}

// Enforcers lists them by name. It waits up to patience for those that are alive to have all that Redis has now.
func (s *Store) Enforcers(ctx context.Context, patience time.Duration) ([]Enforcer, error) {
	return s.client.enforcers(ctx, patience)
}

// Enforcers is [Store.Enforcers]. Call it only until Run returns.
func (f *Follower) Enforcers(ctx context.Context, patience time.Duration) ([]Enforcer, error) {
	return f.client.enforcers(ctx, patience)
}

func (c *client) enforcers(ctx context.Context, patience time.Duration) (list []Enforcer, err error) {
	wanted, err := c.head(ctx)
	for deadline := time.Now().Add(patience); err == nil; time.Sleep(reportRest) {
		list, err = c.readRoster(ctx, wanted.position)
		if err == nil && (!time.Now().Before(deadline) || !slices.ContainsFunc(list, func(e Enforcer) bool { return !e.Current && !e.Silent })) {
			return list, nil
		}
	}
	return nil, c.describe(err)
}

func (c *client) scanRoster(ctx context.Context) (entries map[string]string, err error) {
	entries = map[string]string{}
	for cursor, more := uint64(0), true; more && len(entries) < maxEnforcers; more = cursor != 0 {
		var pairs []string
		if pairs, cursor, err = c.redis.HScan(ctx, c.key("enforcers"), cursor, "", pageSize).Result(); err != nil {
			return nil, err
		}
		for i := 0; i+1 < len(pairs); i += 2 {
			entries[pairs[i]] = pairs[i+1]
		}
	}
	return entries, nil
}

func (c *client) readRoster(ctx context.Context, wanted position) (list []Enforcer, err error) {
	entries, err := c.scanRoster(ctx)
	if err != nil {
		return nil, err
	}
	latest, err := c.head(ctx)
	var gone []string
	for name, text := range entries {
		var e rosterEntry
		readable := json.Unmarshal([]byte(text), &e) == nil
		if newer := compat.RedisEnforcers.Check(e.Version); newer != nil {
			e, readable = rosterEntry{Time: e.Time, About: "its report was " + newer.Error()}, true
		}
		if !readable || time.Since(e.Time) > strikeOffAfter {
			gone = append(gone, name)
			continue
		}
		// A position beyond the head, or with another mark, is in a history that Redis has lost.
		at := position{e.Offset, e.Mark}
		current := e.Loaded && (at == wanted || at == latest.position || wanted.offset < at.offset && at.offset < latest.offset)
		list = append(list, Enforcer{Name: name, About: e.About, Current: current, Silent: time.Since(e.Time) > silentAfter, PauseAt: e.PauseAt, Policy: int(e.Policy)})
	}
	if len(gone) > 0 {
		c.redis.HDel(ctx, c.key("enforcers"), gone...) // A reader without the right leaves it to the next.
	}
	slices.SortFunc(list, func(a, b Enforcer) int { return strings.Compare(a.Name, b.Name) })
	return list, err
}
