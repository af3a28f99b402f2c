//go:build unix

package main

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/schemas"
)

func TestALogHasTheSizeThatItClaims(t *testing.T) {
	var log bytes.Buffer
	s := size{lines: 20_000, clients: 200, sites: 5}
	parser, err := collector.NewParser(collector.Options{})
	if err := errors.Join(err, s.write(&log)); err != nil {
		t.Fatal(err)
	}
	var events []schemas.Event
	for line := range strings.Lines(log.String()) {
		if events, err = parser.Parse(strings.TrimSpace(line), events); err != nil {
			t.Fatal(err)
		}
	}
	clients, sites := map[schemas.Subject]bool{}, map[string]bool{}
	for i := range events {
		clients[events[i].Sender()], sites[events[i].Site] = true, true
	}
	if got := (size{lines: len(events), clients: len(clients), sites: len(sites)}); got != s {
		t.Errorf("got %+v, want %+v", got, s)
	}
}

func TestEachBoundCanFail(t *testing.T) {
	const s = time.Second
	base, late, shedding := cost{s, s, 1}, &outcome{delay: 9 * s}, admin.Shedding{Depth: 4}
	for i, c := range []struct{ got, want error }{
		{cost{12 * s, 12 * s, growthCapMiB}.against(base), nil},
		{cost{13 * s, s, 1}.against(base), errGrowth},
		{cost{s, 13 * s, 1}.against(base), errGrowth},
		{cost{s, s, growthCapMiB + 1}.against(base), errMemory},
		{judgeOverload(late, &outcome{delay: s, deepest: shedding}), nil},
		{judgeOverload(&outcome{delay: s}, &outcome{delay: s, deepest: shedding}), errNotOutrun},
		{judgeOverload(late, &outcome{delay: 6 * s, deepest: shedding}), errLate},
		{judgeOverload(late, &outcome{delay: s, deepest: shedding, others: 1}), errHarmed},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("case %d: got %v, want %v", i, c.got, c.want)
		}
	}
}
