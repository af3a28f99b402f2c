package gate

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/gateconfig"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

// pair gives the model and the real gate the same decisions and requests.
type pair struct {
	t       *testing.T
	model   *Gate
	real    *enforcer.Gate
	nanos   atomic.Int64
	cookies map[string][]*http.Cookie
	seen    map[schemas.GateOutcome]int
}

func newPair(t *testing.T) *pair {
	settings, secret := config.Default(), []byte("the secret of both gates")
	settings.Enforce = "ban"
	settings.Gate.Challenge.PassBudget, settings.Gate.Challenge.PassAddresses = 40, 3
	settings.Gate.Challenge.Work = 1000
	p := &pair{t: t, cookies: map[string][]*http.Cookie{}, seen: map[schemas.GateOutcome]int{}}
	p.model = New(&settings, match.NewExemptions(nil, nil, nil, nil), secret)
	var err error
	p.real, err = gateconfig.New(&settings, gateconfig.Host{}, enforcer.Options{Secret: secret, Now: func() time.Time { return time.Unix(0, p.nanos.Load()) }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.real.Close)
	return p
}

func (p *pair) decide(d schemas.Decision, at float64) {
	d.ID, d.Site = "0123"+d.Subject.String()+d.Action.String(), config.DefaultSite
	d.Start, d.Expires = sim.Epoch.Add(time.Duration(at*float64(time.Second))), sim.Epoch.Add(time.Hour)
	p.real.Put(&d)
	if err := p.model.Apply(store.Change{Put: []schemas.Decision{d}}); err != nil {
		p.t.Fatal(err)
	}
}

func (p *pair) serve(e *schemas.Event, request *http.Request, jar string) *httptest.ResponseRecorder {
	p.nanos.Store(e.Time.UnixNano())
	request.RemoteAddr = netip.AddrPortFrom(e.Client, 40000).String()
	request.Header.Set("User-Agent", e.Agent)
	request.Header.Set("Referer", e.Referer)
	for _, cookie := range p.cookies[jar] {
		request.AddCookie(cookie)
	}
	answer := httptest.NewRecorder()
	p.real.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(answer, request)
	return answer
}

// send compares the two answers, and solves a puzzle at both gates if the client would.
func (p *pair) send(hit sim.Hit) {
	e, h := hit.Event, Headers{Jar: hit.Kind, Navigation: hit.Kind != "honest"}
	request := httptest.NewRequest(e.Method, e.Path, nil)
	if h.Navigation {
		request.Header.Set("Accept", "text/html")
		request.Header.Set("Sec-Fetch-Dest", "document")
	}
	answer := p.serve(&e, request, h.Jar)
	p.model.Judge(&e, h)
	p.seen[e.Gate]++
	puzzle := answer.Code == http.StatusForbidden && strings.Contains(answer.Body.String(), "data-ticket")
	if answer.Code != e.Status || puzzle != (e.Gate == schemas.GateChallenged) {
		p.t.Fatalf("%s %s at %s: the model says %s (%d), and the gate %d, puzzle %t", e.Client, e.Path, e.Time.Sub(sim.Epoch), e.Gate, e.Status, answer.Code, puzzle)
	}
	if puzzle && hit.OnStop == sim.Solve {
		p.model.Solve(e, h.Jar, e.Time)
		request = httptest.NewRequest(http.MethodPost, "/.levee/challenge/verify", strings.NewReader(solve(answer.Body.String())))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		p.cookies[h.Jar] = p.serve(&e, request, h.Jar).Result().Cookies()
	}
}

// solve does a puzzle page's work, and gives the form that answers it.
func solve(page string) string {
	terms := map[string]string{}
	for _, found := range regexp.MustCompile(`data-([a-z]+)="([^"]*)"`).FindAllStringSubmatch(page, -1) {
		terms[found[1]] = found[2]
	}
	seed, _ := hex.DecodeString(terms["seed"])
	threshold, _ := strconv.ParseUint(terms["threshold"], 10, 32)
	wanted, _ := strconv.Atoi(terms["proofs"])
	var proofs []string
	for nonce := uint32(0); len(proofs) < wanted; nonce++ {
		if sum := sha256.Sum256(binary.BigEndian.AppendUint32(seed, nonce)); uint64(binary.BigEndian.Uint32(sum[:])) < threshold {
			proofs = append(proofs, strconv.Itoa(int(nonce)))
		}
	}
	return url.Values{"ticket": {terms["ticket"]}, "answer": {strings.Join(proofs, ".")}}.Encode()
}

func TestTheModelAnswersAsTheRealGateDoes(t *testing.T) {
	p, w := newPair(t), sim.New(1)
	on := func(c sim.Client, action schemas.Action) schemas.Decision {
		return schemas.Decision{Subject: schemas.AddressSubject(c.Addr), Action: action}
	}
	repeat := func(c sim.Client, perSecond float64, r sim.Request) {
		r.Target = cmp.Or(r.Target, "/pricing")
		for at := range w.Arrivals(0, 100, perSecond) {
			c.Send(at, r)
		}
	}
	// A client with a kind is a browser that navigates, and its kind names its jar.
	banned, limited, app, ignorer, solver := w.Person(), w.Person(), w.Person(), w.Bot(), w.Person().OfKind("solver")
	p.decide(on(banned, schemas.Ban), 50)
	repeat(banned, 0.2, sim.Request{})
	limit := on(limited, schemas.Limit)
	limit.PerMinute = 30
	p.decide(limit, 0)
	repeat(limited, 2, sim.Request{})
	p.decide(on(app, schemas.Challenge), 0)
	repeat(app, 1, sim.Request{Method: "POST"})
	repeat(app, 8, sim.Request{Target: "/logo.png", Referer: sim.Origin + "/"})
	p.decide(on(ignorer, schemas.Challenge), 10)
	repeat(ignorer, 0.2, sim.Request{})
	p.decide(on(solver, schemas.Challenge), 0)
	repeat(solver, 2, sim.Request{})
	void := schemas.Decision{Subject: schemas.PrefixSubject(netip.PrefixFrom(solver.Addr, 24).Masked()), Action: schemas.Challenge, VoidsPasses: true}
	p.decide(void, 70.5)

	p.decide(schemas.Decision{
		Subject: schemas.Subject{Kind: schemas.KindCampaign, ID: "f5453c35"}, Action: schemas.Challenge, Traits: schemas.Traits{Route: "/feed"},
	}, 0)
	repeat(w.Person(), 0.5, sim.Request{Target: "/feed"})
	for at := range w.Arrivals(0, 100, 3) {
		w.Person().Send(at, sim.Request{Target: "/feed"})
	}
	for at := range w.Arrivals(0, 100, 1) {
		w.Person().As("Previewer/4.3 (+https://preview.example/bot)").Send(at, sim.Request{Target: "/feed"})
	}
	for at := range w.Arrivals(0, 100, 0.2) {
		w.Person().OfKind("one jar at many addresses").Send(at, sim.Request{Target: "/feed"})
	}
	for range 12 {
		member := w.Person()
		d := on(member, schemas.Challenge)
		d.Campaign = "f5453c35"
		p.decide(d, 0)
		repeat(member, 0.2, sim.Request{Method: "POST"})
	}
	for _, hit := range w.Hits() {
		p.send(hit)
	}
	for _, outcome := range []schemas.GateOutcome{
		schemas.GateAllowed, schemas.GateBanned, schemas.GateOverQuota, schemas.GateThrottled, schemas.GateChallenged, schemas.GatePassed,
	} {
		if p.seen[outcome] == 0 {
			t.Errorf("no request was %s", outcome)
		}
	}
}
