package gateconfig

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

func TestTheManualsFeedsLoad(t *testing.T) {
	t.Setenv("ABUSEIPDB_KEY", "one")
	t.Setenv("PEER_TOKEN", "two")
	page, err := os.ReadFile("../../docs/feeds.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	settings, err := config.Parse("levee.yaml", []byte(example))
	if err != nil {
		t.Fatal(err)
	}
	// No gate is made of it, since that would fetch them.
	all := feeds(settings.Gate.Feeds, "/data")
	if len(all) != 4 || all[0].Every != 2*time.Hour || all[0].BlockScore != 80 || all[0].CopyFile != "/data/drop.list" ||
		all[1].Token != "one" || all[1].SuspectStep != schemas.Challenge || !all[2].Observe || !strings.HasSuffix(all[3].KeyFile, "/client.key") {
		t.Errorf("%+v", all)
	}
	if policy, err := Policy(&settings, Host{}); err != nil || len(policy.Feeds) > 0 {
		t.Errorf("a gate without a folder has %+v, %v", policy.Feeds, err)
	}
}

func TestMistakesInAFeed(t *testing.T) {
	for feed, want := range map[string]string{
		"every: 1m":                                        "exactly one of url, secret_url and file",
		"file: a, url: 'https://feeds.example'":            "exactly one of",
		"url: 'http://feeds.example/?key=SECRET'":          "must be https",
		"url: 'https://me:SECRET@feeds.example'":           "use secret_url",
		"url: 'https://feeds.example', header: Key":        "a token as its value",
		"url: 'https://feeds.example', tls: {cert: a.pem}": "go together",
		"file: 'https://feeds.example/?key=SECRET'":        "put it under url",
		"file: a, suspect_score: 80":                       "below block_score",
		"file: a, suspect_step: limit":                     "required with suspect_step",
		"file: a, max_age: 5m":                             "longer than every",
		"file: a, sites: [shop]":                           "no site is named",
		"file: a}, {name: a, file: b":                      "gate.feeds[1].name",
	} {
		_, err := config.Parse("levee.yaml", []byte("gate: {feeds: [{name: a, "+feed+"}]}"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s gives %v, want %q", feed, err, want)
		}
	}
}
