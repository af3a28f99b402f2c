package feeds

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/wake"
)

const (
	// DefaultEvery is the time between refreshes.
	DefaultEvery  = 5 * time.Minute
	defaultMaxAge = 24 * time.Hour
)

// Settings say how a feed is kept up to date.
type Settings struct {
	Source
	// Every is the time between refreshes, and MaxAge how long a list holds after its source last confirmed it.
	// If MaxAge is set, a file's age is that of its last change.
	Every, MaxAge time.Duration
	// CopyFile, if set, keeps the last good list across restarts.
	CopyFile string
}

func (s *Settings) every() time.Duration { return cmp.Or(s.Every, DefaultEvery) }

// State is a feed at one moment. It never changes.
type State struct {
	// List is the last good one, or nil before the first.
	List *List
	// Confirmed is when the source last gave that list or said that it holds, and StaleAt when it stops holding.
	Confirmed, StaleAt time.Time
	// Failure is why the latest refresh gave no list, and Unsaved why the copy on disk is not the one in use.
	Failure, Unsaved error
	Failures         uint64

	label
	// doubted is since when each refresh has given a shrunken list.
	doubted time.Time
}

// label says where a list came from. Its digests keep the URL's secrets off the disk.
type label struct {
	Place, Source, Content string
	Validators             validators
	// Peak is the largest list so far, by each measure.
	Peak Size
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (s *Source) digests() (place, whole string) {
	return digest([]byte(s.place())), digest(fmt.Appendf(nil, "%#v", *s))
}

// Holds reports whether there is a list that is not stale.
func (s *State) Holds(now time.Time) bool { return s.List != nil && now.Before(s.StaleAt) }

// Feed keeps the last good list of one source. It is safe for concurrent use.
type Feed struct {
	now func() time.Time
	// changed hears of each refresh, one at a time.
	changed  func(before, after *State)
	settings atomic.Pointer[Settings]
	state    atomic.Pointer[State]
	// turn is held during a refresh. It is a channel so that a caller can give up waiting.
	turn, wake chan struct{}
}

// New gives a feed without a list. [Feed.Run] gets one.
func New(settings Settings, now func() time.Time, changed func(before, after *State)) *Feed {
	f := &Feed{now: now, changed: changed, turn: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
	f.settings.Store(&settings)
	f.state.Store(&State{})
	return f
}

// Configure replaces the settings. If they differ, or name a file, the feed is read again soon.
func (f *Feed) Configure(settings Settings) {
	if old := f.settings.Swap(&settings); *old != settings || settings.File != "" {
		wake.Nudge(f.wake)
	}
}

// State never waits.
func (f *Feed) State() *State { return f.state.Load() }

// Lookup is [List.Lookup] on the last good list, unless that is stale.
func (f *Feed) Lookup(addr netip.Addr, now time.Time) (Entry, bool) {
	if s := f.state.Load(); s.Holds(now) {
		return s.List.Lookup(addr, now)
	}
	return Entry{}, false
}

// Run recalls the copy on disk, and refreshes the feed until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	for wait := f.recall(); ; {
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-time.After(wait):
		}
		wait = f.settings.Load().waitAfter(f.Refresh(ctx, false))
	}
}

// waitAfter tries a slow feed again sooner after a failure, unless its server has had enough.
func (s *Settings) waitAfter(err error) time.Duration {
	if limited, ok := errors.AsType[slowDown](err); ok {
		return max(limited.wait, s.every())
	}
	if IsUnfetched(err) {
		return min(s.every(), DefaultEvery)
	}
	return s.every()
}

// unfetched marks a failure to get any list, which costs nothing of a provider's daily allowance.
type unfetched struct{ error }

func (u unfetched) Unwrap() error { return u.error }

// IsUnfetched reports whether a refresh failed before there was a list to read.
func IsUnfetched(err error) bool { return errors.As(err, new(unfetched)) }

// Refresh reads the source now, and says why the last good list stays, if it does. With accept it overrules a [Doubt].
func (f *Feed) Refresh(ctx context.Context, accept bool) error {
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	settings, before := f.settings.Load(), f.state.Load()
	next := *before
	if place, _ := settings.digests(); place != next.Place {
		// Another source's list is no last good one of this.
		next = State{Failures: before.Failures, label: label{Place: place}}
	}
	next.Failure = f.renew(ctx, &next, settings, accept)
	if errors.Is(ctx.Err(), context.Canceled) && next.Failure != nil {
		return ctx.Err()
	}
	if next.StaleAt = settings.staleAt(next.Confirmed); next.Failure != nil {
		next.Failures++
	}
	f.state.Store(&next)
	f.changed(before, &next)
	return next.Failure
}

// staleAt lets a feed that is seldom refreshed fail twice.
func (s *Settings) staleAt(confirmed time.Time) time.Time {
	return confirmed.Add(cmp.Or(s.MaxAge, max(defaultMaxAge, 3*s.every())))
}

// renew changes the list only if it gives no error.
func (f *Feed) renew(ctx context.Context, s *State, settings *Settings, accept bool) error {
	_, source := settings.digests()
	current, doubted := s.List != nil && s.Source == source && s.Unsaved == nil, s.doubted
	var known validators
	if s.doubted = (time.Time{}); current {
		known = s.Validators
	}
	got, err := settings.fetch(ctx, known)
	if err != nil {
		return unfetched{err}
	}
	now, content := f.now(), digest(got.data)
	confirmed := now
	if settings.File != "" && settings.MaxAge != 0 && got.written.Before(now) {
		confirmed = got.written
	}
	if got.unchanged || current && content == s.Content {
		s.Confirmed, s.Validators, s.Unsaved = confirmed, got.validators, touchCopy(settings.CopyFile, confirmed)
		return nil
	}
	list, err := Parse(got.data, settings.Layout, now)
	if err != nil {
		return err
	}
	if d := doubt(list, s.List, s.Peak); d != nil && !accept {
		if d.harsher {
			return d
		}
		if since := cmp.Or(doubted, now); now.Sub(since) < settleTime {
			s.doubted = since
			return d
		}
	}
	peak := Size{max(s.Peak.Entries, list.Size.Entries), max(s.Peak.IPv4, list.Size.IPv4), max(s.Peak.IPv6, list.Size.IPv6)}
	s.List, s.Confirmed, s.label = list, confirmed, label{s.Place, source, content, got.validators, peak}
	s.Unsaved = saveCopy(settings.CopyFile, &s.label, got.data, confirmed)
	return nil
}
