package admin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/feeds"
	"github.com/levee/levee/schemas"
)

// Feed describes one of the gate's address feeds. Its fields are those of enforcer.FeedStats.
type Feed struct {
	Name         string    `json:"name"`
	Source       string    `json:"source"`
	InUse        bool      `json:"in_use"`
	Observe      bool      `json:"observe,omitempty"`
	Entries      int       `json:"entries"`
	Skipped      int       `json:"skipped"`
	FirstSkipped string    `json:"first_skipped,omitempty"`
	Confirmed    time.Time `json:"confirmed,omitzero"`
	StaleAt      time.Time `json:"stale_at,omitzero"`
	Failure      string    `json:"failure,omitempty"`
	Doubted      bool      `json:"doubted,omitempty"`
	Failures     uint64    `json:"failures"`
	Unsaved      string    `json:"unsaved,omitempty"`
	Blocked      uint64    `json:"blocked"`
	Suspected    uint64    `json:"suspected"`
	Observed     uint64    `json:"observed"`
}

// FeedEntry is what a feed says of an address. Its fields are those of enforcer.Listing.
type FeedEntry struct {
	Feed    string         `json:"feed"`
	Entry   netip.Prefix   `json:"entry"`
	Score   int            `json:"score"`
	Expires time.Time      `json:"expires,omitzero"`
	Step    schemas.Action `json:"step"`
	Suspect bool           `json:"suspect"`
	Observe bool           `json:"observe,omitempty"`
}

// FeedOrder has a feed read now.
type FeedOrder struct {
	Name string `json:"name"`
	// Accept takes a list that is empty, or far smaller or larger than before.
	Accept bool `json:"accept,omitempty"`
}

type feedsBackend interface {
	RefreshFeed(ctx context.Context, order FeedOrder) (Feed, error)
	// Bans gives the addresses and networks that are banned outright on a site, or on any.
	Bans(ctx context.Context, site string) ([]feeds.Entry, error)
}

func feedRoutes(b Backend) []route {
	export := route{
		method: http.MethodGet, name: "feeds/export", summary: "Give the enforced bans as an address feed. It answers If-None-Match with 304.",
		role: access.Peer, mediaType: jsonType, maxTime: answerTime,
		params: []param{{"form", "json, csv or plain. By default json."}, {"site", "Only the bans that hold on this site. By default those on any."}},
		serve: func(w http.ResponseWriter, r *http.Request, _ *access.Operator) (string, error) {
			return "", exportBans(w, r, b)
		},
	}
	refresh := post("feeds/refresh", "Have this levee's gate read an address feed now.",
		func(ctx context.Context, _ access.Operator, order FeedOrder) (Feed, error) {
			return b.RefreshFeed(ctx, order)
		},
		func(order FeedOrder, feed Feed) string {
			if order.Accept {
				return fmt.Sprintf("Accepted the feed %s, with %d entries.", feed.Name, feed.Entries)
			}
			return fmt.Sprintf("Refreshed the feed %s.", feed.Name)
		})
	return []route{export, refresh}
}

func exportBans(w http.ResponseWriter, r *http.Request, b Backend) error {
	form := cmp.Or(r.URL.Query().Get("form"), "json")
	if feeds.MediaTypes[form] == "" {
		return Errorf(http.StatusBadRequest, "%.40q is not json, csv or plain", form)
	}
	bans, err := b.Bans(r.Context(), r.URL.Query().Get("site"))
	if err != nil {
		return err
	}
	list := feeds.Write(form, bans)
	w.Header().Set("Content-Type", feeds.MediaTypes[form])
	w.Header().Set("ETag", fmt.Sprintf(`"%.16x"`, sha256.Sum256(list)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(list))
	return nil
}

// ExportBans gives the enforced bans as a feed.
func (c *Client) ExportBans(ctx context.Context, form, site string) ([]byte, error) {
	return call[rawBody](ctx, c, http.MethodGet, "feeds/export", url.Values{"form": {form}, "site": {site}}, nil)
}

// RefreshFeed has the gate read a feed now.
func (c *Client) RefreshFeed(ctx context.Context, order FeedOrder) (Feed, error) {
	return submit[Feed](ctx, c, "feeds/refresh", order)
}

func (m emitter) feeds(all []Feed) {
	for i := range all {
		f := &all[i]
		emit := func(name, help string, value float64, labels ...string) {
			m.emit("gate_feed_"+name, help, value, append(labels, "feed", f.Name)...)
		}
		emit("in_use", "1 while an address feed has a list that is not stale.", oneIf(f.InUse))
		emit("entries", "Entries in its last good list.", float64(f.Entries))
		emit("confirmed_timestamp_seconds", "When its source last vouched for that list. 0 without one.", unixSeconds(f.Confirmed))
		emit("failures_total", "Refreshes that gave no list that could be used.", float64(f.Failures))
		for effect, count := range map[string]uint64{"blocked": f.Blocked, "suspected": f.Suspected, "observed": f.Observed} {
			emit("requests_total", "Requests from clients that it lists.", float64(count), "effect", effect)
		}
	}
}
