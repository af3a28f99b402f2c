package enforcer

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/schemas"
)

// scattered gives distinct addresses in 240.0.0.0/4.
func scattered(n int) netip.Addr {
	var bytes [4]byte
	binary.BigEndian.PutUint32(bytes[:], 0xf0000000|uint32(n)*2654435761)
	return netip.AddrFrom4(bytes)
}

// loadedRig has one quota, and so many decisions: limits and bans on addresses, with a few on networks and campaigns.
func loadedRig(tb testing.TB, count int) *rig {
	r := newRig(tb, withQuotas(Quota{Name: "all", Limit: 100, Per: time.Second}), func(o *Options) { o.MaxKeys, o.Events = 0, nil })
	decisions := make([]*schemas.Decision, count)
	for i := range decisions {
		d := &schemas.Decision{
			ID: fmt.Sprintf("%016x", i), Site: defaultSite, Subject: schemas.AddressSubject(scattered(i)),
			Action: []schemas.Action{schemas.Limit, schemas.Ban}[i%2], Start: start, Expires: start.Add(24 * time.Hour),
		}
		switch {
		case i < 2:
			d.Subject, d.Action = schemas.Subject{Kind: schemas.KindCampaign, ID: d.ID}, schemas.Challenge
			d.Traits = schemas.Traits{Route: []string{"/compare/**", "/login"}[i], Method: []string{"GET", "POST"}[i], Browser: true, Strangers: true}
		case i%1000 == 0:
			d.Subject = schemas.PrefixSubject(netip.PrefixFrom(scattered(i), 24))
		}
		decisions[i] = d
	}
	r.Reset(decisions)
	return r
}

func (r *rig) described(line string, headers ...string) *request {
	q, p := new(request), r.policy.Load()
	r.describe(q, p, new(p.direct(newRequest(suspect, line, headers...))))
	return q
}

func TestAVerdictDoesNotAllocate(t *testing.T) {
	// Checking a pass's signature allocates under the race detector.
	build, _ := debug.ReadBuildInfo()
	raced := slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	r := loadedRig(t, 2000)
	r.impose(suspect, schemas.Challenge)
	ordinary, withPass := r.described("GET /items/123", browser...), r.described("GET /compare/a", r.earnPass(suspect)...)
	for want, q := range map[schemas.GateOutcome]*request{schemas.GateAllowed: ordinary, schemas.GateBanned: ordinary, schemas.GatePassed: withPass} {
		clients := map[schemas.GateOutcome][]int{schemas.GateAllowed: {4, 1000, 5000}, schemas.GateBanned: {5}, schemas.GatePassed: {5001}}[want]
		for _, client := range clients {
			q.event.Client = scattered(client)
			var got schemas.GateOutcome
			if allocations := testing.AllocsPerRun(20, func() { got = r.judge(q).outcome }); allocations != 0 && !raced || got != want {
				t.Errorf("client %d is %s, want %s, with %v allocations", client, got, want, allocations)
			}
		}
	}
}

// BenchmarkVerdict has 1,000,000 decisions and 100,000 clients, who come in no order, a million requests a second.
func BenchmarkVerdict(b *testing.B) {
	const decisions, clients = 1_000_000, 100_000
	r := loadedRig(b, decisions)
	for _, suspects := range []int{10, 100} {
		b.Run(fmt.Sprint(suspects, "% suspects"), func(b *testing.B) {
			random, order := rand.New(rand.NewPCG(1, 1)), make([]netip.Addr, 1<<20)
			for i := range order {
				order[i] = scattered(decisions - clients*suspects/100 + random.IntN(clients))
			}
			q := r.described("GET /items/123?colour=red", browser...)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				r.advance(time.Microsecond)
				q.now, q.event.Client = r.options.Now(), order[i%len(order)]
				r.judge(q)
			}
		})
	}
}

type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}

// BenchmarkNginxHook is all that the hook adds to one that does nothing.
func BenchmarkNginxHook(b *testing.B) {
	r := loadedRig(b, 10_000)
	r.useHooks(backstage.Gateways{Logged: true})
	w, check := discard{http.Header{}}, newRequest(loopback, "GET /nginx", append(original("192.0.2.1", "GET /items/123"), browser...)...)
	b.ReportAllocs()
	for b.Loop() {
		r.advance(time.Second)
		r.handler.ServeHTTP(w, check)
	}
}
