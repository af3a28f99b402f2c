package daemon

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/reference"
	"github.com/levee/levee/schemas"
)

const (
	// feedsFolder is in the data folder.
	feedsFolder = "feeds"
	// listedSpare is how long an unban lets a listed address in.
	listedSpare = 24 * time.Hour
)

func feedStatus(stats []enforcer.FeedStats) (all []admin.Feed) {
	for i := range stats {
		all = append(all, admin.Feed(stats[i]))
	}
	return all
}

func (l *warningList) addFeeds(all []admin.Feed, now time.Time) {
	for i := range all {
		f, cause := &all[i], becauseOf(all[i].Failure)
		if f.Doubted {
			cause += fmt.Sprintf("; if that is right, run levee feed refresh %s --accept", f.Name)
		}
		switch key := "feed " + f.Name; {
		case !f.InUse && !f.Confirmed.IsZero():
			l.add(key+" stale", "the feed %s is %s old, so it lists nobody%s", f.Name, admin.Roughly(now.Sub(f.Confirmed)), cause)
		case f.Failure != "" && !f.InUse:
			l.add(key, "the feed %s has no list yet%s", f.Name, cause)
		case f.Failure != "":
			l.add(key, "the feed %s keeps its last good list, for %s more%s", f.Name, admin.Roughly(f.StaleAt.Sub(now)), cause)
		case f.Unsaved != "":
			l.add(key+" unsaved", "the feed %s would not outlast a restart: %s", f.Name, f.Unsaved)
		}
	}
}

// addIdleFeedsWarning is for a levee without a gate. With Redis, its config may also be that of gates elsewhere.
func (d *Daemon) addIdleFeedsWarning(l *warningList) {
	if settings := d.settings.Load(); len(settings.Gate.Feeds) > 0 && settings.Redis.URL == "" {
		l.add("idle feeds", "only a gate reads gate.feeds, so they stop nobody; add --listen ADDR")
	}
}

// RefreshFeed implements [admin.Backend].
func (d *Daemon) RefreshFeed(ctx context.Context, order admin.FeedOrder) (admin.Feed, error) {
	if d.snapshot.Load() == nil {
		return admin.Feed{}, errStarting
	}
	if d.gate == nil {
		return admin.Feed{}, admin.Errorf(http.StatusConflict, "this levee has no gate, and each gate reads the feeds for itself; name one with --admin URL")
	}
	var err error
	select {
	case err = <-d.beginRefresh(order):
	case <-ctx.Done():
		return admin.Feed{}, admin.Errorf(http.StatusServiceUnavailable, "the feed is still being read; levee status will show how that went")
	}
	all := feedStatus(d.gate.Stats().Feeds)
	switch i := slices.IndexFunc(all, func(f admin.Feed) bool { return f.Name == order.Name }); {
	case i < 0:
		return admin.Feed{}, admin.Errorf(http.StatusNotFound, "no feed is named %.64q; levee status lists them", order.Name)
	case err != nil && all[i].Doubted:
		return all[i], admin.Errorf(http.StatusConflict, "the list was not taken: %v; if that is right, repeat this with --accept", err)
	case err != nil:
		return all[i], admin.Errorf(http.StatusUnprocessableEntity, "the list was not taken: %v", err)
	default:
		return all[i], nil
	}
}

// beginRefresh outlasts the request for it, since a long list may take more time than the API gives an answer.
func (d *Daemon) beginRefresh(order admin.FeedOrder) <-chan error {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		defer cancel()
		done <- d.gate.RefreshFeed(ctx, order.Name, order.Accept)
	}()
	go func() {
		select {
		case <-d.stopped:
			cancel()
		case <-ctx.Done():
		}
	}()
	return done
}

// listings gives what this process's own feeds say of an address.
func (d *Daemon) listings(subject schemas.Subject) (entries []admin.FeedEntry) {
	if d.snapshot.Load() != nil && d.gate != nil && subject.Kind == schemas.KindAddress {
		for _, listing := range d.gate.Listings(subject.Prefix.Addr()) {
			entries = append(entries, admin.FeedEntry(listing))
		}
	}
	return entries
}

// feedRefusal names the feed behind a reference: one that lists the sender now, or one in the config, or the one that the sender last met.
func (d *Daemon) feedRefusal(ctx context.Context, read reference.Refusal) *admin.Refusal {
	var names []string
	for _, entry := range d.listings(read.Sender) {
		names = append(names, entry.Feed)
	}
	configured := d.settings.Load().Gate.Feeds
	for i := range configured {
		names = append(names, configured[i].Name)
	}
	if !slices.ContainsFunc(names, read.MayBeFeed) {
		activity, _ := d.activity(ctx, read.Sender) // The feed then stays unnamed.
		for i := range activity {
			if met := activity[i].Met; met != nil && strings.HasPrefix(met.Decision, reference.FeedPrefix) {
				names = append(names, met.Decision[len(reference.FeedPrefix):])
			}
		}
	}
	if i := slices.IndexFunc(names, read.MayBeFeed); i >= 0 {
		return &admin.Refusal{Listed: true, Feed: names[i]}
	}
	return &admin.Refusal{Listed: true, Doubt: "the feed is not in this levee's config; compare the gate's"}
}

// spareListed has an unban let in an address that a feed lists. A levee without a gate cannot tell which those are.
func (d *Daemon) spareListed(given *command, met *admin.Refusal) (note string) {
	listed := slices.ContainsFunc(d.listings(given.Subject), func(e admin.FeedEntry) bool { return e.Suspect && !e.Observe })
	unknown := d.snapshot.Load() != nil && d.gate == nil && len(d.settings.Load().Gate.Feeds) > 0
	if given.IsAllow || given.Subject.Kind != schemas.KindAddress || !listed && !unknown && (met == nil || !met.Listed) {
		return ""
	}
	given.Spare, given.For = true, listedSpare
	return "No address feed meets it for at least a day. To let it in for good, list it under allow in the config."
}
