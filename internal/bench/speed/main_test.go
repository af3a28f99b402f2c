package main

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/schemas"
)

func TestJudgeHoldsBothFloors(t *testing.T) {
	for _, c := range []struct {
		peer, json time.Duration
		want       error
	}{
		{15 * time.Second, 2 * time.Second, nil},
		{14990 * time.Millisecond, 2 * time.Second, errTooSlow},
		{15 * time.Second, 2010 * time.Millisecond, errJSONTooSlow},
	} {
		second := row{replay: timing{wall: time.Second}}
		r := results{peer: timing{wall: c.peer}, levee: []row{second, second, {replay: timing{wall: c.json}}}}
		if err := r.judge("log"); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestEveryFormHoldsTheSameRequests(t *testing.T) {
	const text = `192.0.2.10 - ann [14/Mar/2026:09:26:53 +0100] "GET /a?b=1&c=2 HTTP/1.1" 200 5120 "https://example.com/" "x \"y\""
2001:db8::7 - - [14/Mar/2026:09:26:54 +0100] "POST /login HTTP/1.1" 401 0 "-" "-"
crawl.example.net - - [14/Mar/2026:09:26:55 +0100] "HEAD / HTTP/1.1" 404 9 "-" "bot"
`
	want := requestsOf(t, text)
	for _, f := range forms {
		log := filepath.Join(t.TempDir(), "form.log")
		if err := f.rewrite(text, log); err != nil {
			t.Fatal(err)
		}
		written, err := unpack(log)
		if got := requestsOf(t, written); err != nil || got != want {
			t.Errorf("%s: got\n%swant\n%s%v", f.name, got, want, err)
		}
	}
}

// requestsOf gives what every form can tell of each request.
func requestsOf(t *testing.T, text string) string {
	parser, err := collector.NewParser(collector.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var all []byte
	for line := range strings.Lines(text) {
		events, err := parser.Parse(line, nil)
		if err != nil || len(events) != 1 {
			t.Fatalf("%s gave %d events, %v", line, len(events), err)
		}
		e := events[0]
		e = schemas.Event{
			Time: e.Time, Client: e.Client, ClientName: e.ClientName, Method: e.Method, Path: e.Path, Query: e.Query,
			Status: e.Status, ResponseBytes: e.ResponseBytes, Referer: e.Referer, Agent: e.Agent,
		}
		all = append(e.AppendJSON(all), '\n')
	}
	return string(all)
}
