package compat_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/reference"
	"github.com/levee/levee/schemas"
)

var secret = []byte("the secret of the fixtures, 32 b")

func fileWith(t *testing.T, data []byte) string {
	return filepath.Join(fixture.Place(t, t.TempDir(), map[string][]byte{"file": data}), "file")
}

func TestEventsFixture(t *testing.T) {
	var e schemas.Event
	line := fixture.Check(t, fixture.Sample{
		Name: "events", Formats: []compat.Format{compat.Events},
		Write: func() ([]byte, any) {
			e = fixture.Fill[schemas.Event]()
			e.Gate, e.ClientName, e.Duration, e.UpstreamDuration = schemas.GatePassed, "", time.Second, time.Millisecond
			return e.AppendJSON(nil), &e
		},
		Read: func(data []byte) any {
			var e schemas.Event
			fixture.Must(t, json.Unmarshal(data, &e))
			return &e
		},
	})
	var next schemas.Event
	fixture.Must(t, json.Unmarshal(fixture.AddKeys(t, line, 0), &next))
	fixture.Holds(t, "an event with another key", &next, &e)
	if err := json.Unmarshal(bytes.Replace(line, []byte(`"levee":1`), []byte(`"levee":2`), 1), &next); !errors.Is(err, schemas.ErrEventVersion) {
		t.Errorf("a newer event: %v", err)
	}
}

func TestReferenceFixture(t *testing.T) {
	codec, err := reference.New(secret)
	fixture.Must(t, err)
	fixture.Check(t, fixture.Sample{
		Name: "reference", Formats: []compat.Format{compat.Reference},
		Write: func() ([]byte, any) {
			v4, v6 := netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("2001:db8::1")
			return fmt.Appendln(nil, codec.Make(v4, "abcd0123"), codec.Make(v6, "")),
				[]reference.Refusal{{Sender: schemas.AddressSubject(v4), Decision: "abcd"}, {Sender: schemas.AddressSubject(v6), Quota: true}}
		},
		Read: func(data []byte) any {
			var all []reference.Refusal
			for text := range strings.FieldsSeq(string(data)) {
				refusal, err := codec.Read(text)
				fixture.Must(t, err)
				all = append(all, refusal)
			}
			return all
		},
	})
}

func TestVisitorPagesFixture(t *testing.T) {
	visitor, since := schemas.AddressSubject(netip.MustParseAddr("198.51.100.23")), time.Unix(4e9, 0).UTC()
	page := fixture.Check(t, fixture.Sample{
		Name: "visitor-pages", Formats: []compat.Format{compat.VisitorPages},
		Write: func() ([]byte, any) {
			var visitors match.Visitors
			visitors.Add("shop", visitor, since)
			pages := match.NewPages(secret, "origin").All(&visitors)
			return slices.MaxFunc(pages, func(a, b []byte) int { return len(a) - len(b) }), since
		},
		Read: func(page []byte) any {
			var shared match.SharedVisitors
			shared.Accept(secret)
			fixture.Must(t, shared.PutPage(page))
			got, _ := shared.Since("shop", visitor)
			return got.UTC()
		},
	})
	page[0]++
	fixture.WantNewer(t, new(match.SharedVisitors).PutPage(page), compat.VisitorPages)
}

// People and spreadsheets write these too, so they have a header in place of a version.
func TestListsFixture(t *testing.T) {
	read := func(data []byte) any {
		dir := fixture.Place(t, t.TempDir(), fixture.Unpack(t, data))
		labels := labelset.New(nil)
		fixture.Must(t, labels.LoadCSV(filepath.Join(dir, "labels.csv")))
		ranges, err := crawlers.LoadRanges(filepath.Join(dir, "crawlers.csv"))
		fixture.Must(t, err)
		_, honest := labels.OfEvent(&schemas.Event{Client: netip.MustParseAddr("198.51.100.23")})
		_, abusive := labels.OfEvent(&schemas.Event{Client: netip.MustParseAddr("203.0.113.7")})
		crawler, _ := ranges.Lookup(netip.MustParseAddr("66.249.64.1"))
		return []any{honest, abusive, crawler}
	}
	write := func(more string) []byte {
		return fixture.Pack(t, map[string][]byte{
			"labels.csv":   []byte(strings.ReplaceAll("subject,label\n198.51.100.23,honest\n203.0.113.0/24,abusive\n", "\n", more+"\n")),
			"crawlers.csv": []byte(strings.ReplaceAll("crawler,range\ngooglebot,66.249.64.0/27\n", "\n", more+"\n")),
		})
	}
	want := []string{"honest", "abusive", "googlebot"}
	fixture.Check(t, fixture.Sample{Name: "lists", Formats: []compat.Format{compat.Lists}, Read: read, Write: func() ([]byte, any) { return write(""), want }})
	fixture.Holds(t, "lists with another column", read(write(",added")), want)
}

// keysIn gives the path of each key in a JSON Schema or an OpenAPI document, except for those that only explain.
func keysIn(path string, value any, into map[string]bool) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if _, text := inner.(string); !text || key == "type" || key == "name" {
				keysIn(path+"."+key, inner, into)
			}
		}
	case []any:
		for _, inner := range value {
			keysIn(path, inner, into)
		}
	case string:
		into[path+" "+value] = !strings.Contains(path, ".examples")
	}
}

func shapeOfDocument(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("../../docs", name))
	fixture.Must(t, err)
	keys := map[string]bool{}
	keysIn("", fixture.Decode[any](t, text), keys)
	maps.DeleteFunc(keys, func(_ string, promised bool) bool { return !promised })
	return fixture.Lines("", maps.Keys(keys))
}

func TestConfigFixture(t *testing.T) {
	const text = `version: 1
enforce: challenge
sites: [{name: shop, hosts: [shop.example], enforce: ban}]
allow: [192.0.2.0/24, "user:monitor"]
trusted_proxies: [10.0.0.0/8]
ladder: {ban_for: 2h}
gate: {quotas: [{name: api, limit: 50, per: 1m}]}
`
	fixture.Check(t, fixture.Sample{
		Name: "config", Formats: []compat.Format{compat.Config}, Shape: shapeOfDocument(t, "config.schema.json"),
		Write: func() ([]byte, any) {
			return []byte(text), []any{1, "challenge", "shop.example", "ban", []string{"192.0.2.0/24", "user:monitor"}, "10.0.0.0/8", "2h0m0s", 50}
		},
		Read: func(data []byte) any {
			c, err := config.Load(fileWith(t, data))
			fixture.Must(t, err)
			return []any{c.Version, c.Enforce, c.Sites[0].Hosts[0], c.Sites[0].Enforce, c.Allow, c.TrustedProxies[0], c.Ladder.BanFor.String(), c.Gate.Quotas[0].Limit}
		},
	})
}

// A command of any later release must read this one's answers, and no route, parameter or key may go.
func TestAPIFixture(t *testing.T) {
	serve := func(status int, body []byte) *admin.Client {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Levee-Release", "v0.0.1")
			w.WriteHeader(status)
			_, _ = w.Write(body)
		}))
		t.Cleanup(server.Close)
		client, err := admin.NewClient(server.URL, "token")
		fixture.Must(t, err)
		return client
	}
	read := func(answer []byte) any {
		receipt, err := serve(http.StatusOK, answer).Order(t.Context(), admin.Ban, admin.Order{})
		fixture.Must(t, err)
		return receipt
	}
	receipt := fixture.Fill[admin.Receipt]()
	answer := fixture.Check(t, fixture.Sample{
		Name: "api", Formats: []compat.Format{compat.API}, Shape: shapeOfDocument(t, "openapi.json"), Read: read,
		Write: func() ([]byte, any) { return fixture.JSON(t, receipt), receipt },
	})
	fixture.Holds(t, "a later release's answer", read(fixture.AddKeys(t, answer, 0, 1)), receipt)
	_, err := serve(http.StatusNotFound, fixture.JSON(t, admin.Errorf(http.StatusNotFound, "no such route"))).Status(t.Context())
	if err == nil || !strings.Contains(err.Error(), `no such route (that levee is release "v0.0.1" and this command is`) {
		t.Errorf("from an earlier release: %v", err)
	}
}
