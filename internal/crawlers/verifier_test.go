package crawlers

import (
	"context"
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/levee/levee/internal/crawlers/dnstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const googleName = "crawl-192-0-2-66.googlebot.com"

func expect(t *testing.T, v *Verifier, addr string, want Status) {
	t.Helper()
	if got := v.Resolve(t.Context(), netip.MustParseAddr(addr)); got != want {
		t.Errorf("Resolve(%s) = %v, want %v", addr, got, want)
	}
	if got := v.Check(netip.MustParseAddr(addr)); got != want {
		t.Errorf("Check(%s) = %v, want %v", addr, got, want)
	}
}

func TestReport8NamesMustBeConfirmed(t *testing.T) {
	dns := dnstest.New(t)
	dns.AddHost("192.0.2.66", googleName)
	dns.AddReverse("203.0.113.66", googleName)
	dns.AddReverse("203.0.113.67", "absent.googlebot.com")
	dns.AddHost("203.0.113.68", "crawl.notgooglebot.com")
	dns.AddHost("203.0.113.69", "googlebot.com.example.net")
	dns.AddHost("203.0.113.70", "70.bc.googleusercontent.com")
	dns.AddReverse("2001:db8::bad", googleName)
	dns.AddHost("2001:db8::66", "Qwantbot-1.QWANT.com")
	dns.AddReverse("192.0.2.67", "other.example.net")
	dns.AddHost("192.0.2.67", "a.crawl.example.org")
	v := NewVerifier(dns.Resolver(), []string{"*.Crawl.example.org.", "googleusercontent.com", "com", ""}, nil)
	for _, addr := range []string{"192.0.2.66", "::ffff:192.0.2.66", "2001:db8::66", "192.0.2.67"} {
		expect(t, v, addr, Verified)
	}
	for last := 66; last <= 71; last++ {
		expect(t, v, fmt.Sprintf("203.0.113.%d", last), Fake)
	}
	expect(t, v, "2001:db8::bad", Fake)
	if asked := strings.Join(dns.Queries(), " "); strings.Contains(asked, "example.net") {
		t.Errorf("a stranger's name was looked up: %s", asked)
	}
}

func TestReport8FailureIsUnknownAndRetried(t *testing.T) {
	for _, fault := range []dnstest.Fault{dnstest.Silence, dnstest.ServerFailure} {
		for _, failing := range []string{"192.0.2.66", googleName} {
			dns, now := dnstest.New(t), time.Unix(1e9, 0)
			dns.AddHost("192.0.2.66", googleName)
			dns.SetFault(failing, fault)
			v := NewVerifier(dns.Resolver(), nil, func() time.Time { return now })
			v.timeout = 100 * time.Millisecond
			expect(t, v, "192.0.2.66", Unknown)
			dns.SetFault(failing, dnstest.None)
			v.timeout = lookupTimeout
			expect(t, v, "192.0.2.66", Unknown)
			now = now.Add(retryAfter)
			expect(t, v, "192.0.2.66", Verified)
		}
	}
}

func TestAnswersExpire(t *testing.T) {
	dns, now := dnstest.New(t), time.Unix(1e9, 0)
	v := NewVerifier(dns.Resolver(), nil, func() time.Time { return now })
	expect(t, v, "192.0.2.66", Fake)
	dns.AddHost("192.0.2.66", googleName)
	expect(t, v, "192.0.2.66", Fake)
	now = now.Add(fakeFor)
	expect(t, v, "192.0.2.66", Verified)

	dns.SetFault("192.0.2.66", dnstest.ServerFailure)
	asked := len(dns.Queries())
	now = now.Add(verifiedFor - time.Minute)
	expect(t, v, "192.0.2.66", Verified)
	if len(dns.Queries()) == asked {
		t.Error("an old answer was not looked up again")
	}
	now = now.Add(time.Minute)
	expect(t, v, "192.0.2.66", Unknown)
}

func TestCheckQueuesOneLookup(t *testing.T) {
	dns := dnstest.New(t)
	dns.AddHost("192.0.2.66", googleName)
	v, addr := NewVerifier(dns.Resolver(), nil, nil), netip.MustParseAddr("192.0.2.66")
	for range 10 {
		if got := v.Check(addr); got != Unknown {
			t.Fatalf("before Run: %v", got)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	running.Go(func() { v.Run(ctx) })
	for v.Check(addr) == Unknown && ctx.Err() == nil {
		runtime.Gosched()
	}
	cancel()
	running.Wait()
	if got := v.Check(addr); got != Verified || len(dns.Queries()) != 2 {
		t.Errorf("got %v after queries %v", got, dns.Queries())
	}
}

func TestFloodIsBoundedAndEvictsNoCrawler(t *testing.T) {
	dns := dnstest.New(t)
	dns.AddHost("192.0.2.66", googleName)
	v := NewVerifier(dns.Resolver(), nil, nil)
	expect(t, v, "192.0.2.66", Verified)
	addr := netip.MustParseAddr("2001:db8::")
	for range 2 * maxCached {
		addr = addr.Next()
		v.Check(addr)
		v.cache.put(addr, Fake, time.Now())
	}
	if len(v.queued) != maxQueued || len(v.cache.others) != maxCached {
		t.Errorf("%d queued, %d cached", len(v.queued), len(v.cache.others))
	}
	if got := v.Check(netip.MustParseAddr("192.0.2.66")); got != Verified {
		t.Errorf("the crawler is now %v", got)
	}
}

func TestCheckDomain(t *testing.T) {
	for domain, want := range map[string]string{
		"com": "not a domain", "https://example.com/bot": "not a domain", "a..b": "not a domain",
		"bc.googleusercontent.com": "Google Cloud",
	} {
		if err := CheckDomain(domain); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("CheckDomain(%q) = %v, want %q", domain, err, want)
		}
	}
}
