package enforcer

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

func withHotKeys(keys ...HotKey) func(*Options) { return func(o *Options) { o.Policy.HotKeys = keys } }

// visitRooms has 40 clients ask twice for an id of their own, which replaces %d in the line and in the headers.
func (r *rig) visitRooms(line string, headers ...string) {
	for i := range 40 {
		filled := strings.Split(strings.ReplaceAll(strings.Join(append([]string{line}, headers...), "\n"), "%d", fmt.Sprint(i)), "\n")
		if r.admitted(2, nth(i), filled[0], filled[1:]...) != 2 {
			r.t.Fatalf("%v was refused", filled)
		}
	}
}

func TestAHotUserOrDeviceIsLimitedAlone(t *testing.T) {
	for by, header := range map[Key]string{ByUser: "X-User", ByDevice: "X-Device"} {
		r := newRig(t, withHotKeys(HotKey{Name: "callers", By: by}))
		if got := r.admitted(100, suspect, "GET /", header, "greedy"); got != 100 {
			t.Errorf("without peers %d passed", got)
		}
		r.visitRooms("GET /", header, "id%d")
		r.advance(10 * time.Second)
		if err := r.Reload(r.options.Policy); err != nil {
			t.Fatal(err)
		}
		if got := r.admitted(100, suspect, "GET /", header, "greedy"); got != 50 || r.count(schemas.GateOverQuota) != 50 {
			t.Errorf("%d passed, and the outcomes are %v", got, r.Stats().Outcomes)
		}
		r.visitRooms("GET /", header, "id%d")
		others := r.admitted(60, suspect, "GET /") + r.admitted(60, suspect, "GET /", header, "big", "X-Tier", "enterprise") +
			r.admitted(60, suspect, "GET /a.css", header, "greedy", "Referer", "https://example.com/")
		if s := r.Stats().HotKeys[0]; others != 180 || s.Threshold != 50 || s.Found != 1 || s.Excess != 50 {
			t.Errorf("%d passed without an id, in another tier or for assets; %+v", others, s)
		}
		if got := noticesOf(r.reported()); !slices.Equal(got, []string{"hotkey.found"}) {
			t.Errorf("the notices are %v", got)
		}
	}
}

func TestAHotResourceBlamesNobodyInAnySpelling(t *testing.T) {
	for _, c := range []struct {
		rule      HotKey
		peers     []string
		spellings [][]string
	}{
		{HotKey{Route: "/rooms/*/**"}, []string{"GET /rooms/%d"}, [][]string{{"GET /rooms/big"}, {"POST /Rooms//BIG/join"}, {"GET /x/../rooms/%62ig;v=1"}}},
		{HotKey{Query: "room"}, []string{"GET /?room=%d"}, [][]string{
			{"GET /?room=big"}, {"GET /?a=b&r%6Fom=%42ig"}, {"GET /?room=big&room=x"}, {"GET /?room=y&room=big"}, {"GET /?ROOM=big"},
			{"GET /?ROOM=a&room=big&ROOM=b"}, {"GET /?room=%zz&room=big&room=c;d"},
		}},
		{HotKey{Header: "x-room"}, []string{"GET /", "X-Room", "%d"}, [][]string{{"GET /", "X-Room", "big"}}},
	} {
		c.rule.Name = "rooms"
		r := newRig(t, withHotKeys(c.rule))
		r.visitRooms(c.peers[0], c.peers[1:]...)
		r.advance(10 * time.Second)
		passed := 0
		for i := range 120 {
			spelling := c.spellings[i%len(c.spellings)]
			passed += r.admitted(1, nth(100+i), spelling[0], spelling[1:]...)
		}
		if r.visitRooms(c.peers[0], c.peers[1:]...); passed != 50 || r.count(schemas.GateCrowded) != 70 {
			t.Errorf("%+v: %d passed, and the outcomes are %v", c.rule, passed, r.Stats().Outcomes)
		}
		r.expect("a header that nobody vouches for", r.send(suspect, "GET /", "X-Room", "big"), 200)
	}
}

func TestOneClientCannotShutOthersOutOfAResource(t *testing.T) {
	r := newRig(t, withHotKeys(HotKey{Name: "rooms", Route: "/rooms/*"}))
	r.visitRooms("GET /rooms/%d")
	r.advance(10 * time.Second)
	var flood, visitors int
	for i := range 100 {
		if i%10 == 0 {
			r.visitRooms("GET /rooms/%d")
		}
		flood += r.admitted(60, suspect, "GET /rooms/big")
		r.advance(400 * time.Millisecond)
		flood += r.admitted(60, suspect, "GET /rooms/big")
		visitors += r.admitted(1, nth(100+i), "GET /rooms/big")
	}
	// It has the threshold once, and then a quarter of it in each of four periods.
	if flood > 50+50 || visitors != 100 {
		t.Errorf("%d of the flood passed, and %d of 100 visitors", flood, visitors)
	}
	passed := 0
	for i := range 100 {
		if i%10 == 0 {
			r.visitRooms("GET /rooms/%d")
		}
		r.advance(400 * time.Millisecond)
		if got := r.admitted(1, suspect, "GET /rooms/big"); i >= 50 {
			passed += got
		}
	}
	if passed != 50 {
		t.Errorf("at half the threshold, %d of its 50 requests passed", passed)
	}
}

func TestAHotIdDoesNotUseUpASharedQuota(t *testing.T) {
	for _, rule := range []HotKey{{Name: "a", By: ByUser}, {Name: "a", Route: "/rooms/*"}} {
		r := newRig(t, withHotKeys(rule), withQuotas(
			Quota{Name: "all", By: []Key{BySite}, Limit: 300, Per: time.Hour}, Quota{Name: "each", Limit: 400, Per: time.Hour}))
		r.visitRooms("GET /rooms/%d", "X-User", "%d")
		r.advance(10 * time.Second)
		if got := r.admitted(500, suspect, "GET /rooms/big", "X-User", "greedy"); got != 50 {
			t.Errorf("%+v: %d passed", rule, got)
		}
		r.visitRooms("GET /rooms/%d", "X-User", "%d")
		r.expect("its own quota is spent", r.via(suspect, "GET /"), 429)
		if got := r.admitted(200, nth(99), "GET /"); got != 300-80-51-80 {
			t.Errorf("%+v: %d were left of the shared quota", rule, got)
		}
	}
}

func TestHotKeysOnlyCountWhereNothingIsEnforced(t *testing.T) {
	for _, idle := range []func(*Options){
		func(o *Options) { o.Policy.Enforce = schemas.Allow },
		func(o *Options) { o.Policy.HotKeys[0].AlertOnly = true },
	} {
		r := newRig(t, withHotKeys(HotKey{Name: "users", By: ByUser}), idle)
		r.visitRooms("GET /", "X-User", "%d")
		r.advance(10 * time.Second)
		if got := r.admitted(80, suspect, "GET /", "X-User", "greedy"); got != 80 || r.Stats().Alerts != 30 {
			t.Errorf("%d passed, with %d alerts", got, r.Stats().Alerts)
		}
	}
}
