package daemon

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/certs"
	"github.com/levee/levee/internal/certs/certstest"
	"github.com/levee/levee/schemas"
)

func (r *rig) saveList(text string) *rig {
	check(r.t, os.WriteFile(r.path("list"), []byte(text), 0o600))
	return r
}

func (r *rig) untilFeedsHold() *rig {
	r.t.Helper()
	r.until("the feeds are in use", func() bool {
		return !slices.ContainsFunc(r.daemon.gateStatus().Feeds, func(f admin.Feed) bool { return !f.InUse })
	})
	return r
}

func (r *rig) refreshFeed(name string, accept bool) error {
	_, err := r.client.RefreshFeed(r.t.Context(), admin.FeedOrder{Name: name, Accept: accept})
	return err
}

func (r *rig) exported(site string) string {
	r.t.Helper()
	list, err := r.client.ExportBans(r.t.Context(), "plain", site)
	check(r.t, err)
	return strings.Join(strings.Split(strings.TrimSpace(string(list)), "\n")[1:], " ")
}

func TestOnCallLearnsWhichFeedRefusedAndLetsOneAddressIn(t *testing.T) {
	t.Parallel()
	r := newRig(t, behindLoopback+"gate: {feeds: [{name: tried, file: list, observe: true}, {name: drop, file: list}]}")
	r.saveList("203.0.113.0/24\n").withoutLog().asProxy().start().untilFeedsHold()
	refused := r.wantVisit(page(scanner), http.StatusForbidden)
	r.settle()
	for _, subject := range []string{refused.reference, scanner} {
		x := r.explain(subject)
		if x.Refusal == nil || x.Refusal.Feed != "drop" || len(x.Feeds) != 2 || x.Feeds[1].Entry.String() != "203.0.113.0/24" || x.Feeds[1].Step != schemas.Ban {
			t.Errorf("%s is explained by %+v and %+v", subject, x.Refusal, x.Feeds)
		}
	}
	wantEqual(t, "the export", r.exported(""), "")
	wantEqual(t, "the count", r.metric(`levee_gate_feed_requests_total{effect="blocked",feed="drop"}`), 1)

	for subject, client := range map[string]string{refused.reference: scanner, "203.0.113.8": "203.0.113.8"} {
		wantText(t, strings.Join(r.order(admin.Unban, subject, "").Notes, " "), "No address feed meets it")
		r.wantVisit(page(client), http.StatusOK)
	}
	r.wantVisit(page("203.0.113.9"), http.StatusForbidden)

	r.saveList("")
	wantStatus(t, r.refreshFeed("drop", false), http.StatusConflict, "it is empty", "--accept")
	wantText(t, r.warnings(), "the feed drop keeps its last good list", "levee feed refresh drop --accept")
	wantStatus(t, r.refreshFeed("none", false), http.StatusNotFound, "no feed is named")
	check(t, r.refreshFeed("drop", true))
	r.wantVisit(page("203.0.113.9"), http.StatusOK)
}

func TestAFeedsRefusalsInTheGatewaysLogAreNoEvidence(t *testing.T) {
	t.Parallel()
	r := newRig(t, "enforce: ban\ngate: {listen: '127.0.0.1:0', feeds: [{name: drop, file: list}]}").saveList(scanner + "\n").start().untilFeedsHold()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+r.daemon.gate.listener.Addr().String()+"/caddy", nil)
	check(t, err)
	request.Header = http.Header{"X-Forwarded-For": {scanner}, "X-Forwarded-Method": {"POST"}, "X-Forwarded-Uri": {"/login"}}
	status, _ := r.send(request)
	wantEqual(t, "the hook's answer", status, http.StatusForbidden)
	r.until("the note is in", func() bool { return r.metric(`levee_source_events_total{source="gate"}`) >= 2 })
	r.tick()
	var lines []string
	for range 60 {
		for _, client := range []string{scanner, bystander} {
			lines = append(lines, line(client, r.now(), "POST /login", http.StatusForbidden, "shop-app/2.1"))
		}
	}
	r.feed(lines)
	if listed, other := r.hardest(scanner), r.hardest(bystander); listed != schemas.Allow || other == schemas.Allow {
		t.Errorf("the feed's 403s led to %s, and the site's own to %s", listed, other)
	}
}

func TestTheExportHasOnlyTheBansThatHold(t *testing.T) {
	t.Parallel()
	const rest = "allow: [192.0.2.0/25, 'user:ann']\nsites: [{name: shop, hosts: [shop.example]}, {name: blog, hosts: [blog.example], enforce: challenge}]\n"
	r := newRig(t, "enforce: off\n"+rest).start()
	r.order(admin.Ban, "198.51.100.1", "1h")
	reload := func(enforce string) {
		r.configure(enforce + rest)
		_, err := r.client.Reload(t.Context())
		check(t, err)
	}
	reload("enforce: ban\n")
	r.order(admin.Allow, "192.0.2.128/26", "1h")
	r.order(admin.Ban, "192.0.2.0/24", "1h")
	r.order(admin.Ban, "user:bob", "1h")
	_, err := r.client.Order(t.Context(), admin.Ban, admin.Order{Subject: "2001:db8::1", For: "1m", Site: "shop", Author: "on-call"})
	check(t, err)
	r.feed(scan(scanner, r.now()))

	list, err := r.client.ExportBans(t.Context(), "csv", "")
	check(t, err)
	wantText(t, string(list), "\n192.0.2.192/26,100,2030-03-14T13:00:00Z\n", "\n203.0.113.7/32,90,")
	wantEqual(t, "on any site", r.exported(""), "192.0.2.192/26 203.0.113.7/32 2001:db8::/64")
	wantEqual(t, "on one site", r.exported("shop"), "192.0.2.192/26 2001:db8::/64")
	wantEqual(t, "where bans are capped", r.exported("blog"), "")
	r.advance(time.Minute)
	wantEqual(t, "after one has ended", r.exported("shop"), "192.0.2.192/26")
	_, err = r.client.ExportBans(t.Context(), "csv", "shoq")
	wantStatus(t, err, http.StatusBadRequest, "no site is named")
	_, err = r.client.Pause(t.Context(), admin.PauseOrder{Author: "on-call"})
	check(t, err)
	wantEqual(t, "in a pause", r.exported(""), "")
}

func TestOneLeveeFeedsAnotherOverMutualTLS(t *testing.T) {
	t.Parallel()
	source := newRig(t, "enforce: ban\nadmin: {tls_cert: server.pem, tls_key: server.key}\n")
	trust := certstest.Write(t, source.path("server.pem"), source.path("server.key"))
	check(t, source.start().client.Trust(source.path("server.pem")))

	// The admin listener asks for no certificate, so a proxy before it does.
	target, err := url.Parse(source.daemon.AdminURL())
	check(t, err)
	var unchanged atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.StatusCode == http.StatusNotModified {
			unchanged.Add(1)
		}
		return nil
	}
	front := httptest.NewUnstartedServer(proxy)
	front.TLS, err = certs.Client("", source.path("server.pem"), source.path("server.key"))
	check(t, err)
	front.TLS.ClientAuth, front.TLS.ClientCAs = tls.RequireAndVerifyClientCert, certstest.Write(t, source.path("client.pem"), source.path("client.key")).RootCAs
	front.StartTLS()
	defer front.Close()

	peer := newRig(t, behindLoopback+fmt.Sprintf(`gate:
  feeds:
    - name: peer
      url: %s/api/v1/feeds/export?form=json
      token: {file: %[2]s/data/admin.token}
      tls: {ca: %[2]s/server.pem, cert: %[2]s/client.pem, key: %[2]s/client.key}
`, front.URL, source.dir)).withoutLog().asProxy().start().untilFeedsHold()
	for _, order := range []struct {
		verb   admin.Verb
		length string
		status int
	}{{admin.Ban, "1h", http.StatusForbidden}, {admin.Unban, "", http.StatusOK}, {admin.Ban, "1h", http.StatusForbidden}} {
		source.order(order.verb, scanner, order.length)
		check(t, peer.refreshFeed("peer", false))
		peer.wantVisit(page(scanner), order.status)
	}
	check(t, peer.refreshFeed("peer", false))
	wantEqual(t, "the answers without a body", unchanged.Load(), 1)
	wantEqual(t, "what the peer passes on", peer.exported(""), "")

	front.Close()
	check(t, peer.stop())
	peer.start().untilFeedsHold().wantVisit(page(scanner), http.StatusForbidden)
	wantStatus(t, peer.refreshFeed("peer", false), http.StatusUnprocessableEntity, "refused")
	peer.until("the audit has the failure", func() bool {
		return slices.ContainsFunc(peer.auditRows(), func(row schemas.AuditRecord) bool { return row.Rule == "feed.failed" })
	})
	if shown := fmt.Sprint(*peer.status().Gate, peer.warnings(), peer.auditRows(), peer.logs.String()); strings.Contains(shown, "form=") {
		t.Errorf("the URL's query is in %s", shown)
	}
	peer.advance(time.Hour)
	peer.wantVisit(page(scanner), http.StatusOK)
}
