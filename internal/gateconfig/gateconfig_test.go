package gateconfig

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	settings, err := config.Parse("levee.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return &settings
}

func newGate(t *testing.T, settings *config.Config, base enforcer.Options) *enforcer.Gate {
	t.Helper()
	base.Secret, base.Logger = []byte("a secret for the test"), slog.New(slog.DiscardHandler)
	gate, err := New(settings, Host{}, base)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(gate.Close)
	return gate
}

// send gives the status of a request to a site that knows only /, and the traffic class that reached it.
func send(gate *enforcer.Gate, client string, request *http.Request) (status int, class string) {
	request.RemoteAddr = net.JoinHostPort(client, "1")
	w := httptest.NewRecorder()
	gate.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if class = r.Header.Get("X-Traffic-Class"); r.URL.Path != "/" {
			http.NotFound(w, r)
		}
		fmt.Fprint(w, "page")
	})).ServeHTTP(w, request)
	return w.Code, class
}

func TestAConfigTakesEffectAndReloads(t *testing.T) {
	const text = `
enforce: off
trusted_proxies: 198.51.100.0/24
sites: [{name: shop, hosts: shop.example, enforce: limit}]
gate:
  identity: {headers: {user: X-User, tier: X-Plan}, enterprise_tiers: [gold]}
  quotas:
    - {name: api, by: user, limit: 2, signed_in: 4, enterprise: 12, per: 1h, algorithm: sliding_window, costs: {method: POST, cost: 2}}
`
	gate := newGate(t, parse(t, text), enforcer.Options{})
	admitted := func(url, user, plan string) (count int) {
		for range 10 {
			request := httptest.NewRequest(http.MethodPost, url, nil)
			request.Header = http.Header{"X-Forwarded-For": {"203.0.113.7"}, "X-User": {user}, "X-Plan": {plan}}
			if status, _ := send(gate, "198.51.100.1", request); status == http.StatusOK {
				count++
			}
		}
		return count
	}
	const shop, other = "http://shop.example/", "http://other.example/"
	if got := [...]int{admitted(shop, "", ""), admitted(shop, "a", ""), admitted(shop, "b", "gold"), admitted(other, "a", "")}; got != [...]int{1, 2, 6, 10} {
		t.Errorf("admitted %v", got)
	}
	err := Reload(gate, parse(t, "gate: {identity: {jwt: {public_key: missing.pem}}}"), Host{})
	if err == nil || !strings.Contains(err.Error(), "public_key") || admitted(shop, "a", "") != 0 {
		t.Errorf("a reload that must fail: %v", err)
	}
	if err := Reload(gate, parse(t, strings.Replace(text, "signed_in: 4", "signed_in: 10", 1)), Host{}); err != nil || admitted(shop, "a", "") != 3 {
		t.Errorf("a higher quota does not go on from the old count: %v", err)
	}
}

func TestTheManualsConfigsMakeAGate(t *testing.T) {
	t.Setenv("JWT_SECRET", strings.Repeat("s", 32))
	for _, name := range []string{"gate", "quotas", "breakers"} {
		page, err := os.ReadFile("../../docs/" + name + ".md")
		blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no config: %v", name, err)
		}
		for _, block := range blocks {
			newGate(t, parse(t, string(block[1])), enforcer.Options{})
		}
	}
}

func TestHooksSendNotesWhereALogIsRead(t *testing.T) {
	auto, requests := parse(t, "trusted_proxies: 10.0.0.0/8"), parse(t, "gate: {hooks: {events: requests, peers: 10.0.0.1}}")
	if with, without := Gateways(auto, true), Gateways(auto, false); !with.Logged || without.Logged || len(with.Peers) != 3 {
		t.Errorf("%+v and %+v", with, without)
	}
	if got := Gateways(requests, true); got.Logged || len(got.Peers) != 1 {
		t.Errorf("%+v", got)
	}
}

func TestTheGateStopsWhatTheCoreSaysItWould(t *testing.T) {
	settings, world := parse(t, "enforce: ban"), sim.New(7)
	for _, part := range []func(*sim.World){sim.Office, sim.Scanner, sim.Guesser, sim.Flood} {
		part(world)
	}
	var now time.Time
	core, gate := pipeline.NewCore(settings, pipeline.Options{}), newGate(t, settings, enforcer.Options{Now: func() time.Time { return now }})
	var seen [schemas.Ban + 1]int
	for _, hit := range world.Hits() {
		now = hit.Time
		request := httptest.NewRequest(hit.Method, hit.Path+"?"+hit.Query, nil)
		request.Header = http.Header{"User-Agent": {hit.Agent}, "Referer": {hit.Referer}}
		status, class := send(gate, hit.Client.String(), request)
		want := core.Process(&hit.Event)
		if (status == http.StatusForbidden) != (want == schemas.Ban) || (status == http.StatusTooManyRequests || class != "") != (want == schemas.Limit || want == schemas.Challenge) {
			t.Fatalf("the gate answered %d with class %q, and the core %s, for %+v", status, class, want, hit.Event)
		}
		seen[want]++
		change := core.Take().Change
		for i := range change.Put {
			gate.Put(&change.Put[i])
		}
		for _, id := range change.Lift {
			gate.Lift(id)
		}
	}
	if seen[schemas.Allow] == 0 || seen[schemas.Challenge] == 0 || seen[schemas.Ban] == 0 {
		t.Errorf("verdicts: %v", seen)
	}
}
