package enforcer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/feeds"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/reference"
	"github.com/levee/levee/schemas"
)

// Feed is a list of addresses that someone publishes: plain, CSV or JSON. docs/feeds.md has the forms and the bounds.
// The gate reads it in the background, and keeps the last good one.
type Feed struct {
	// Name is unique, and has up to 64 bytes. The list outlives a reload under the same name.
	Name string
	// One of URL and File is set. Only the URL's host is ever shown.
	URL, File string
	// Token is sent in the header named Header, or without one as a bearer token.
	Header, Token string
	// CAFile replaces the system's authorities, and CertFile and KeyFile are the client's. They are read for each request.
	CAFile, CertFile, KeyFile string
	// CopyFile, if set, keeps the last good list across restarts. It is removed when a reload removes the feed.
	CopyFile string
	// Every is the time between refreshes, by default 5 minutes.
	Every time.Duration
	// MaxAge is how long a list holds while refreshes fail, by default a day. If it is set, a file must change that often.
	MaxAge time.Duration

	// These name the fields of a list that lacks the usual names: columns, their numbers from 1, or dotted paths in JSON.
	ListField, AddressField, ScoreField, ExpiresField string
	// MaxScore is the worst on the list's own scale, by default 100. All other scores here run from 0 to 100.
	MaxScore float64
	// Score is that of entries without one. The default is 100 in a list without scores, and 0 in one with them.
	Score int

	// BlockScore is the least that gets 403, by default 80. With 101 none does.
	BlockScore int
	// SuspectScore, if set, is the least that is passed on as high-risk, and meets SuspectStep: a limit, a challenge or nothing more.
	SuspectScore int
	SuspectStep  schemas.Action
	// Sites are those on which the feed holds, by default all.
	Sites []string
	// Observe counts the requests that the feed would act on, and changes none.
	Observe bool
}

const (
	maxFeeds          = 16
	maxFeedName       = 64
	defaultBlockScore = 80
)

// feed is a [Feed] made ready for requests.
type feed struct {
	*feedKeeper
	settings feeds.Settings
	options  Feed
	// blocks and suspects are what a listed request meets in place of a decision.
	blocks, suspects *match.Rule
}

// feedKeeper is the part of a feed that outlives a reload.
type feedKeeper struct {
	*feeds.Feed
	blocked, suspected, observed atomic.Uint64
	// stop is nil until the feed runs, and stale belongs to its refreshes.
	stop  func()
	stale bool
}

func (o *Feed) settings() feeds.Settings {
	return feeds.Settings{Every: o.Every, MaxAge: o.MaxAge, CopyFile: o.CopyFile, Source: feeds.Source{
		URL: o.URL, File: o.File, Header: o.Header, Token: o.Token, CAFile: o.CAFile, CertFile: o.CertFile, KeyFile: o.KeyFile,
		Layout: feeds.Layout{
			List: o.ListField, Address: o.AddressField, ScoreField: o.ScoreField, Expires: o.ExpiresField, FullScore: o.MaxScore, Score: o.Score,
		},
	}}
}

func (f *feed) check(p *policy) error {
	switch o := &f.options; {
	case o.Name == "" || len(o.Name) > maxFeedName || p.feedNamed(o.Name) != nil:
		return fmt.Errorf("needs a name of its own, of up to %d bytes", maxFeedName)
	case o.BlockScore < 0 || o.BlockScore > feeds.MaxScore+1 || o.SuspectScore < 0 || o.SuspectScore >= o.BlockScore:
		return errors.New("the score that blocks must be from 1 to 101, and that of suspects below it")
	case o.SuspectStep > schemas.Challenge || o.SuspectStep > schemas.Allow && o.SuspectScore == 0:
		return errors.New("the step for suspects is a limit or a challenge, and needs their score")
	case o.Every != 0 && o.Every < time.Second || o.MaxAge < 0:
		return errors.New("cannot be refreshed more than once a second, nor have a negative age")
	}
	return cmp.Or(p.checkSites(f.options.Sites), f.settings.Check())
}

func (p *policy) feedNamed(name string) *feed {
	for i := 0; p != nil && i < len(p.feeds); i++ {
		if p.feeds[i].options.Name == name {
			return p.feeds[i]
		}
	}
	return nil
}

// useFeeds starts and changes nothing, since the policy may yet be refused.
func (g *Gate) useFeeds(p, old *policy, from []Feed) error {
	if len(from) > maxFeeds {
		return fmt.Errorf("a gate takes at most %d feeds", maxFeeds)
	}
	for i := range from {
		f := &feed{options: from[i], settings: from[i].settings()}
		o := &f.options
		o.BlockScore, o.Sites = cmp.Or(o.BlockScore, defaultBlockScore), slices.Clone(o.Sites)
		if err := f.check(p); err != nil {
			return fmt.Errorf("feed %.64q: %w", o.Name, err)
		}
		id := reference.FeedPrefix + o.Name
		f.blocks, f.suspects = match.CrowdRule(id, "feed.listed", schemas.Ban), match.CrowdRule(id, "feed.suspect", o.SuspectStep)
		if earlier := old.feedNamed(o.Name); earlier != nil {
			f.feedKeeper = earlier.feedKeeper
		} else {
			keeper, name := new(feedKeeper), o.Name
			keeper.Feed = feeds.New(f.settings, g.options.Now, func(before, after *feeds.State) { g.feedRefreshed(name, keeper, before, after) })
			f.feedKeeper = keeper
		}
		p.feeds = append(p.feeds, f)
	}
	return nil
}

// followFeeds runs the feeds of the policy that has taken effect, and ends the rest. Its caller holds off other reloads.
func (g *Gate) followFeeds(old, next *policy) {
	for i := 0; old != nil && i < len(old.feeds); i++ {
		if f := old.feeds[i]; next.feedNamed(f.options.Name) == nil && f.stop != nil {
			if f.stop(); next != nil {
				os.Remove(f.options.CopyFile)
			}
		}
	}
	for i := 0; next != nil && i < len(next.feeds); i++ {
		f := next.feeds[i]
		if f.stop != nil {
			f.Configure(f.settings)
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		ended := make(chan struct{})
		f.stop = func() { cancel(); <-ended }
		go func() {
			defer close(ended)
			defer g.failOpen()
			f.Run(ctx)
		}()
	}
}

// feedRefreshed enters the turns of a feed's health in the audit, and not each of its many small changes.
func (g *Gate) feedRefreshed(name string, k *feedKeeper, before, after *feeds.State) {
	holds := after.Holds(g.options.Now())
	wasStale := k.stale
	k.stale = after.List != nil && !holds
	_, wasDoubted := errors.AsType[*feeds.Doubt](before.Failure)
	_, doubted := errors.AsType[*feeds.Doubt](after.Failure)
	switch {
	case k.stale && !wasStale:
		g.notice("feed.stale", about{}, "The feed %s lists nobody now, since it was last confirmed at %s.", name, after.Confirmed.UTC().Format(time.RFC3339))
	case after.Failure != nil && (before.Failure == nil || doubted && !wasDoubted):
		g.notice("feed.failed", about{}, "The feed %s gave no list that can be used: %s.", name, auditedCause(after.Failure))
	case after.Failure == nil && holds && (before.Failure != nil || before.List == nil || wasStale):
		g.notice("feed.loaded", about{}, "The feed %s is in use, with %d entries.", name, after.List.Size.Entries)
	}
	if err := cmp.Or(after.Failure, after.Unsaved); err != nil {
		g.warn(feedTrouble, "feed", name, "error", err)
	}
}

// auditedCause leaves out the errors of the network and the disk, which name addresses and paths.
func auditedCause(err error) string {
	if feeds.IsUnfetched(err) {
		return "it could not be fetched"
	}
	return err.Error()
}

// RefreshFeed reads a feed now, and says why its last good list stays, if it does.
// With accept it also takes a list that is empty, or far smaller or larger than before.
func (g *Gate) RefreshFeed(ctx context.Context, name string, accept bool) error {
	f := g.policy.Load().feedNamed(name)
	if f == nil {
		return fmt.Errorf("no feed is named %.64q", name)
	}
	return f.Refresh(ctx, accept)
}
