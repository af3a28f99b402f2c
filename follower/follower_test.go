package follower_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/follower"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

const abuser, regular, stranger = "203.0.113.7", "192.0.2.1", "192.0.2.2"

var secret = []byte("the secret of the gates")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func follow(t *testing.T, sink follower.Sink, options follower.Options) *follower.Follower {
	f, err := follower.New(sink, options)
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx) })
	t.Cleanup(func() { stop(); running.Wait() })
	return f
}

func subject(address string) schemas.Subject {
	return schemas.AddressSubject(netip.MustParseAddr(address))
}

// firstOrders ban the abuser, and challenge all but the regular.
func firstOrders() store.Change {
	now := time.Now()
	var visitors match.Visitors
	visitors.Add("default", subject(regular), now.Add(-time.Hour))
	return store.Change{Visitors: match.NewPages(secret, "fleet").All(&visitors), Put: []schemas.Decision{
		{ID: "ban", Site: "default", Subject: subject(abuser), Action: schemas.Ban, Start: now, Expires: now.Add(time.Hour)},
		{
			ID: "campaign", Site: "default", Subject: schemas.Subject{Kind: schemas.KindCampaign, ID: "c"},
			Traits: schemas.Traits{Route: "/**", Strangers: true}, Action: schemas.Challenge, Start: now, Expires: now.Add(time.Hour),
		},
	}}
}

func TestAGateAndAPlainSinkFollowALevee(t *testing.T) {
	url, prefix := testenv.Redis(t)
	redis, stored := enforcer.Redis{URL: url, Prefix: prefix}, redisstore.Options{URL: url, Prefix: prefix}
	levee, err := redisstore.Open(t.Context(), stored)
	must(t, err)
	defer levee.Close()
	lever, err := redisstore.NewSwitch(stored)
	must(t, err)
	defer lever.Close()
	gate, err := enforcer.New(enforcer.Options{Secret: secret, Policy: enforcer.Policy{Enforce: schemas.Ban}, MaxKeys: 1024})
	must(t, err)
	defer gate.Close()
	handler := gate.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	passes := func(client string) bool {
		request, answer := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.RemoteAddr = client + ":4000"
		request.Header.Set("Accept", "text/html")
		request.Header.Set("Upgrade-Insecure-Requests", "1")
		handler.ServeHTTP(answer, request)
		return answer.Code == http.StatusOK
	}
	plain := &bans{byID: map[string]*schemas.Decision{}}
	plainHolds := func() int { return len(plain.inForce(time.Now())) }
	following := follow(t, struct{ *enforcer.Gate }{gate}, follower.Options{Redis: redis, Name: "shop-1"})
	follow(t, plain, follower.Options{Redis: redis})

	must(t, levee.Apply(t.Context(), firstOrders()))
	eventually(t, "the decisions arrive", func() bool { return gate.Stats().Decisions == 2 && plainHolds() == 1 && following.Status().InSync })
	if passes(abuser) || passes(stranger) || !passes(regular) {
		t.Errorf("only the regular should pass: abuser %v, stranger %v, regular %v", passes(abuser), passes(stranger), passes(regular))
	}
	eventually(t, "only the named one is listed", func() bool {
		listed, err := levee.Enforcers(t.Context(), 0)
		return err == nil && len(listed) == 1 && listed[0].Name == "shop-1" && listed[0].Current
	})

	_, err = lever.Exchange(t.Context(), control.Pause{Paused: true, At: time.Now()})
	must(t, err)
	eventually(t, "both are paused", func() bool { return passes(abuser) && plainHolds() == 0 })
	if held := gate.Stats().Decisions; held != 2 {
		t.Errorf("the paused gate holds %d decisions, want both", held)
	}
	_, err = lever.Exchange(t.Context(), control.Pause{At: time.Now()})
	must(t, err)
	eventually(t, "both have resumed", func() bool { return !passes(abuser) && plainHolds() == 1 })

	must(t, levee.Apply(t.Context(), store.Change{Lift: []string{"ban", "campaign"}}))
	eventually(t, "the lifts arrive", func() bool { return passes(abuser) && plainHolds() == 0 })
}

func TestTroubleIsNamed(t *testing.T) {
	if _, err := follower.New(&bans{}, follower.Options{}); err == nil || !strings.Contains(err.Error(), "Redis URL") {
		t.Errorf("without a URL: %v", err)
	}
	server := testenv.StartRedis(t)
	server.Do("config", "set", "requirepass", "right")
	f := follow(t, &bans{}, follower.Options{Redis: enforcer.Redis{URL: server.URL(), Password: "mistyped"}})
	eventually(t, "the status has an error", func() bool { return f.Status().Err != nil })
	if s := f.Status(); s.InSync || !strings.Contains(s.Err.Error(), "WRONGPASS") || strings.Contains(s.Err.Error(), "mistyped") {
		t.Errorf("with a wrong password: %+v", s)
	}
}
