package challenge

import (
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

func address(i int) netip.Addr { return netip.AddrFrom4([4]byte{198, 51, 100, byte(i)}) }

func TestPassHoldsOnItsSiteUntilItExpires(t *testing.T) {
	c, v := newGate(t, Options{}), newVisitor(t)
	v.earn(c)
	holds := func(site string, after time.Duration) bool {
		_, ok := c.Pass(v.header(), site, start.Add(after))
		return ok
	}
	if !holds(site, time.Hour-time.Millisecond) || holds(site, time.Hour) || holds("blog", 0) {
		t.Error("want a pass that holds on one site for an hour")
	}
	value := v.cookies[passCookie]
	for i := range value {
		v.cookies[passCookie] = value[:i] + string(rune(value[i]^1)) + value[i+1:]
		if holds(site, 0) {
			t.Errorf("a pass holds with character %d changed", i)
		}
	}
}

func TestCookieAttributes(t *testing.T) {
	c, v := newGate(t, Options{}), newVisitor(t)
	for secure, want := range map[bool][2]string{
		false: {"levee_pass=", "; Path=/; Max-Age=3600; HttpOnly; SameSite=Lax"},
		true:  {"__Host-levee_pass=", "; Path=/; Max-Age=3600; HttpOnly; Secure; SameSite=Lax"},
	} {
		// The second pass is found beside the first.
		v.visit.Secure = secure
		v.after(time.Second).earn(c)
		if got := v.last.Header().Get("Set-Cookie"); !strings.HasPrefix(got, want[0]) || !strings.HasSuffix(got, want[1]) {
			t.Errorf("the cookie is %s", got)
		}
	}
}

func TestBudgetIsExactUnderConcurrentUse(t *testing.T) {
	c := newGate(t, Options{})
	pass := newVisitor(t).earn(c)
	var served atomic.Int32
	var crawlers sync.WaitGroup
	for range 4 {
		crawlers.Go(func() {
			for range DefaultPassBudget {
				if c.Spend(pass, home, start) == Good {
					served.Add(1)
				}
			}
		})
	}
	crawlers.Wait()
	if served.Load() != DefaultPassBudget || c.Spend(pass, home, start) != Spent {
		t.Errorf("%d requests were served", served.Load())
	}
}

func TestBudgetLastsAsLongAsItsPass(t *testing.T) {
	c := newGate(t, Options{PassBudget: 2})
	pass := newVisitor(t).earn(c)
	last := pass.Expires.Add(-time.Millisecond)
	if c.Spend(pass, home, start) != Good || c.Spend(pass, home, last) != Good || c.Spend(pass, home, last) != Spent {
		t.Error("want two requests in the pass's whole life")
	}
}

func TestSharedPassIsCutOffButARoamingPhoneIsNot(t *testing.T) {
	c := newGate(t, Options{})
	shared, phone, served := newVisitor(t).earn(c), newVisitor(t).earn(c), 0
	for i := range 500 {
		if c.Spend(shared, address(i%100), start) == Good {
			served++
		}
		// Three IPv4 addresses, and three IPv6 networks in which the phone keeps changing its address.
		for _, client := range []netip.Addr{address(i % 3), netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 7: byte(i % 3), 15: byte(i)})} {
			if c.Spend(phone, client, start) != Good {
				t.Fatalf("the phone was cut off at %s", client)
			}
		}
	}
	if served != DefaultPassAddresses || c.Spend(shared, address(0), start) != Shared {
		t.Errorf("the shared pass was worth %d requests", served)
	}
}

func TestPassAnswersItsDecisionWhenTheGatesClockIsBehind(t *testing.T) {
	c, v := newGate(t, Options{}), newVisitor(t)
	v.visit.Decision = &schemas.Decision{Action: schemas.Challenge, VoidsPasses: true, Start: start.Add(20*time.Second + time.Microsecond)}
	if !v.earn(c).Earned.After(v.visit.Decision.Start) {
		t.Error("the pass is void against the decision that it was earned for")
	}
}

func TestRecentIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	r := recent[int, int]{half: 10}
	r.put(-1, 7)
	for i := range 1000 {
		r.put(i, i)
		if value, _ := r.get(-1); value != 7 || len(r.newer)+len(r.older) > 20 {
			t.Fatalf("after %d keys it holds %v and %v", i, r.newer, r.older)
		}
	}
}

func crowdedHeader(v *visitor) http.Header {
	return http.Header{"Cookie": {"theme=dark; session=" + strings.Repeat("s", 100) + "; " + v.header().Get("Cookie") + "; consent=yes"}}
}

func TestCheckingAPassDoesNotAllocate(t *testing.T) {
	c, v := newGate(t, Options{}), newVisitor(t)
	v.earn(c)
	header := crowdedHeader(v)
	// The race detector empties pools at random, so the best of many runs counts.
	least := 1.0
	for range 20 {
		least = min(least, testing.AllocsPerRun(1, func() {
			if pass, ok := c.Pass(header, site, start); !ok || c.Spend(pass, home, start) != Good {
				t.Fatal("the pass does not hold")
			}
		}))
	}
	if least != 0 {
		t.Error("checking a pass allocates")
	}
}

func BenchmarkPass(b *testing.B) {
	c, v := newGate(b, Options{PassBudget: maxPassBudget}), newVisitor(b)
	v.earn(c)
	header := crowdedHeader(v)
	b.Run("check and count", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			pass, _ := c.Pass(header, site, start)
			c.Spend(pass, home, start)
		}
	})
	b.Run("net/http finding the cookie", func(b *testing.B) {
		b.ReportAllocs()
		for r := (&http.Request{Header: header}); b.Loop(); {
			_, _ = r.Cookie(passCookie)
		}
	})
}
