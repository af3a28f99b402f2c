package challenge

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/levee/levee/enforcer/internal/challenge/challengetest"
)

// mockProvider follows the siteverify contracts. A good token is "good:" and the widget's cData, and works once.
type mockProvider struct {
	*httptest.Server
	name          string
	status, calls atomic.Int32
	used          sync.Map
	lastForm      atomic.Pointer[url.Values]
}

func newMockProvider(tb testing.TB, name string) *mockProvider {
	m := &mockProvider{name: name}
	m.Server = httptest.NewServer(m)
	tb.Cleanup(m.Close)
	return m
}

func (m *mockProvider) captcha() Captcha {
	return Captcha{Provider: m.name, SiteKey: "site-key", Secret: "provider-secret", ScriptURL: m.URL + "/api.js", VerifyURL: m.URL + "/siteverify"}
}

func (m *mockProvider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.calls.Add(1)
	if status := m.status.Load(); status != 0 {
		http.Error(w, "<h1>Unwell</h1>", int(status))
		return
	}
	if r.URL.Path == "/api.js" {
		w.Header().Set("Content-Type", "text/javascript")
		fmt.Fprintf(w, `%s = { render: (box, o) => box.id && o.sitekey == "site-key" && o.callback("good:" + (o.cData || "")) }; %s()`,
			m.name, r.URL.Query().Get("onload"))
		return
	}
	cdata, good := strings.CutPrefix(r.PostFormValue("response"), "good:")
	m.lastForm.Store(&r.PostForm)
	answer := map[string]any{"success": false}
	switch _, used := m.used.LoadOrStore(r.PostFormValue("response"), true); {
	case r.PostFormValue("secret") != "provider-secret":
		w.WriteHeader(http.StatusBadRequest)
		answer["error-codes"] = []string{"invalid-input-secret"}
	case cdata == "upset":
		answer["error-codes"] = []string{"internal-error"}
	case !good || used:
		answer["error-codes"] = []string{"invalid-input-response"}
	default:
		answer["success"], answer["cdata"] = true, cdata
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func widgetAnswer(tb testing.TB, page, token string) url.Values {
	terms := challengetest.Terms(tb, page)
	return url.Values{"ticket": {terms["ticket"]}, "answer": {strings.Replace(token, "SEED", terms["seed"], 1)}}
}

func TestCaptchaIsCheckedWithItsProvider(t *testing.T) {
	for name, siteKey := range map[string]string{"turnstile": "", "hcaptcha": "site-key"} {
		provider := newMockProvider(t, name)
		c, v := newGate(t, Options{Captcha: provider.captcha()}), newVisitor(t)
		page := v.puzzle(c)
		if strings.Contains(page, "provider-secret") {
			t.Error("the page shows the secret")
		}
		v.refused(v.post(c, widgetAnswer(t, page, "")), ErrWrong)
		v.refused(v.post(c, widgetAnswer(t, page, "forged")), ErrWrong)
		if name == "turnstile" {
			v.refused(v.post(c, widgetAnswer(t, page, "good:another-challenge")), ErrWrong)
		}
		if pass := v.earned(c, v.post(c, widgetAnswer(t, page, "good:SEED"))); pass.Budget != DefaultPassBudget {
			t.Errorf("%s earned a budget of %d", name, pass.Budget)
		}
		if form := provider.lastForm.Load(); form.Get("remoteip") != home.String() || form.Get("sitekey") != siteKey {
			t.Errorf("%s was sent %v", name, form)
		}
	}
}

func TestCaptchaCannotBeSkippedWhileItsProviderIsUp(t *testing.T) {
	provider := newMockProvider(t, "turnstile")
	c, v := newGate(t, Options{Captcha: provider.captcha()}), newVisitor(t)
	page := v.puzzle(c)
	v.after(firstWait).refused(v.post(c, widgetAnswer(t, page, "good:upset")), ErrEarly)
	for range 20 {
		v.refused(v.get(c, challengetest.WaitURL(t, page)), ErrNoWait)
	}
	if calls := provider.calls.Load(); calls != 2 {
		t.Errorf("the provider had %d calls, want one token and one probe", calls)
	}
	lenient := provider.captcha()
	lenient.Wait = true
	c = newGate(t, Options{Captcha: lenient})
	v.earned(c, v.get(c, challengetest.WaitURL(t, page)))
}

func TestWaitTakesThePlaceOfAFailingProvider(t *testing.T) {
	for cause, fail := range map[string]func(*mockProvider, *Captcha){
		"answered 503":         func(m *mockProvider, _ *Captcha) { m.status.Store(http.StatusServiceUnavailable) },
		"answered 200":         func(m *mockProvider, _ *Captcha) { m.status.Store(http.StatusOK) },
		"asking hcaptcha":      func(m *mockProvider, _ *Captcha) { m.Close() },
		"invalid-input-secret": func(_ *mockProvider, c *Captcha) { c.Secret = "mistyped" },
	} {
		provider := newMockProvider(t, "hcaptcha")
		captcha := provider.captcha()
		fail(provider, &captcha)
		c, v := newGate(t, Options{Captcha: captcha}), newVisitor(t)
		page := v.puzzle(c)
		v.refused(v.post(c, widgetAnswer(t, page, "good:")), ErrEarly)
		result := v.after(firstWait).get(c, challengetest.WaitURL(t, page))
		if pass := v.earned(c, result); pass.Budget != DefaultPassBudget/waitBudgetShare || !strings.Contains(fmt.Sprint(result.Trouble), cause) {
			t.Errorf("%s: a budget of %d, with the trouble %v", cause, pass.Budget, result.Trouble)
		}
	}
}

func TestWaitEndsWhenTheProviderIsBack(t *testing.T) {
	provider := newMockProvider(t, "turnstile")
	provider.status.Store(http.StatusBadGateway)
	c, v := newGate(t, Options{Captcha: provider.captcha()}), newVisitor(t)
	first, second := v.puzzle(c), v.puzzle(c)
	v.earned(c, v.after(firstWait).get(c, challengetest.WaitURL(t, first)))
	provider.status.Store(0)
	v.refused(v.after(probeEvery).get(c, challengetest.WaitURL(t, second)), ErrNoWait)
}

func TestOneClientCannotTakeAllCallsToTheProvider(t *testing.T) {
	mock, arrived, release := newMockProvider(t, "hcaptcha"), make(chan struct{}, maxProviderCalls), make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("response") == "invented" {
			arrived <- struct{}{}
			<-release
		}
		mock.ServeHTTP(w, r)
	}))
	defer slow.Close()
	captcha := mock.captcha()
	captcha.VerifyURL = slow.URL
	p := newGate(t, Options{Captcha: captcha}).provider
	// Each is another /64 of one /48.
	rotating := func(n int) netip.Addr { return netip.AddrFrom16([16]byte{0x20, 1, 0xd, 0xb8, 7: byte(n), 15: 1}) }
	var flood sync.WaitGroup
	for n := range maxClientCalls {
		flood.Go(func() { _, _ = p.verify(t.Context(), "invented", "", rotating(n)) })
		<-arrived
	}
	if refusal, trouble := p.verify(t.Context(), "good:1", "", rotating(99)); !errors.Is(refusal, ErrTooOften) || trouble != nil {
		t.Errorf("beyond its share the client got %v, with the trouble %v", refusal, trouble)
	}
	if refusal, _ := p.verify(t.Context(), "good:2", "", home); refusal != nil {
		t.Errorf("another visitor got %v", refusal)
	}
	close(release)
	flood.Wait()
	if refusal, _ := p.verify(t.Context(), "good:3", "", rotating(99)); refusal != nil || len(p.calls.byClient) > 0 {
		t.Errorf("afterwards the client got %v, and %d callers are remembered", refusal, len(p.calls.byClient))
	}
}
