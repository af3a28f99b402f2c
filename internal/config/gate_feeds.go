package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/feeds"
)

const (
	maxFeeds          = 16
	defaultBlockScore = 80
)

// Feed is a published list of addresses.
type Feed struct {
	Name         string        `yaml:"name" format:"name" required:"true" doc:"Its list outlives a reload and a restart under the same name."`
	URL          string        `yaml:"url" doc:"https URL of the list. Only its host is ever shown."`
	SecretURL    Secret        `yaml:"secret_url" doc:"In place of url, for one that holds a key."`
	File         string        `yaml:"file" format:"path" doc:"In place of url, a file."`
	Token        Secret        `yaml:"token" doc:"Sent as a bearer token, or in header."`
	Header       string        `yaml:"header" format:"header" doc:"Header that carries token, such as Key."`
	TLS          FeedTLS       `yaml:"tls" doc:"Certificates, read again for each request."`
	Every        time.Duration `yaml:"every" min:"1s" max:"30d" doc:"Time between refreshes. By default 5m."`
	MaxAge       time.Duration `yaml:"max_age" min:"1m" max:"366d" doc:"How long the last good list holds. By default 24h, or 3 times every if that is more. If set, a file must change that often."`
	Fields       FeedFields    `yaml:"fields" doc:"For a list without the usual names: names of columns, their numbers from 1, or dotted paths in JSON."`
	Score        int           `yaml:"score" min:"1" max:"100" doc:"Score of entries without one. By default 100 in a list without scores, and 0 in one with them."`
	BlockScore   int           `yaml:"block_score" min:"1" max:"101" doc:"The least score that gets 403. By default 80. With 101 none does."`
	SuspectScore int           `yaml:"suspect_score" min:"1" max:"100" doc:"The least score that is passed on as high-risk. By default lower scores are ignored."`
	SuspectStep  string        `yaml:"suspect_step" enum:"limit,challenge" doc:"What those also meet."`
	Sites        []string      `yaml:"sites" format:"name" doc:"Only these sites."`
	Observe      bool          `yaml:"observe" doc:"Count the requests that the feed would act on, and change none."`
}

// FeedTLS is what a feed's server may need beyond the system's authorities.
type FeedTLS struct {
	CA   string `yaml:"ca" format:"path" doc:"PEM file of the authorities to trust. By default the system's."`
	Cert string `yaml:"cert" format:"path" doc:"PEM file of the client's certificate."`
	Key  string `yaml:"key" format:"path" doc:"PEM file of its private key."`
}

// FeedFields says where a list has its values.
type FeedFields struct {
	List     string  `yaml:"list" doc:"The JSON key that holds the entries."`
	Address  string  `yaml:"address" doc:"Holds an address, a network or a range."`
	Score    string  `yaml:"score" doc:"Holds the score."`
	MaxScore float64 `yaml:"max_score" min:"1" max:"1000000000" doc:"The worst score on the list's own scale. By default 100."`
	Expires  string  `yaml:"expires" doc:"Holds the time at which an entry ends."`
}

// Source says where the list is, and how to read it.
func (f *Feed) Source() feeds.Source {
	return feeds.Source{
		URL: cmp.Or(f.URL, strings.TrimSpace(f.SecretURL.Reveal())), File: f.File, Header: f.Header, Token: f.Token.Reveal(),
		CAFile: f.TLS.CA, CertFile: f.TLS.Cert, KeyFile: f.TLS.Key,
		Layout: feeds.Layout{
			List: f.Fields.List, Address: f.Fields.Address, ScoreField: f.Fields.Score, Expires: f.Fields.Expires, FullScore: f.Fields.MaxScore, Score: f.Score,
		},
	}
}

// Blocks is the least score that blocks.
func (f *Feed) Blocks() int { return cmp.Or(f.BlockScore, defaultBlockScore) }

func (d *decoder) checkFeeds(all []Feed, sites []Site) {
	if len(all) > maxFeeds {
		d.report("gate.feeds", "has more than %d", maxFeeds)
	}
	names := map[string]string{}
	for i := range all {
		f, key := &all[i], at("gate.feeds", i)
		d.claim(names, f.Name, key+".name")
		d.checkFeedSource(f, key)
		if f.SuspectScore >= f.Blocks() {
			d.report(key+".suspect_score", "must be below block_score, which is %d", f.Blocks())
		}
		if f.SuspectStep != "" && f.SuspectScore == 0 {
			d.report(key+".suspect_score", "is required with suspect_step")
		}
		if f.MaxAge != 0 && f.MaxAge <= cmp.Or(f.Every, feeds.DefaultEvery) {
			d.report(key+".max_age", "must be longer than every, or the list would lapse between refreshes")
		}
		d.checkSiteNames(key+".sites", f.Sites, sites)
	}
}

func (d *decoder) checkFeedSource(f *Feed, key string) {
	sources := 0
	for _, name := range [...]string{"url", "secret_url", "file"} {
		sources += min(d.lines[join(key, name)], 1)
	}
	// A value that could not be read, such as a secret that this command does not need, says nothing.
	unread := slices.ContainsFunc([]string{"url", "secret_url", "file", "token", "header"}, func(name string) bool { return d.failed[join(key, name)] })
	source := f.Source()
	if target, err := url.Parse(f.URL); err == nil && target.User != nil {
		d.report(key+".url", "a password cannot be written here; use secret_url with {env: NAME} or {file: PATH}")
	} else if strings.Contains(f.File, "https:/") || strings.Contains(f.File, "http:/") {
		d.report(key+".file", "is a URL; put it under url")
	} else if sources != 1 {
		d.report(key, "needs exactly one of url, secret_url and file")
	} else if err := source.Check(); err != nil && !unread {
		d.report(key, "%v", err)
	}
}
