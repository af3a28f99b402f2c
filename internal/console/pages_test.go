package console

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/incident"
	"github.com/levee/levee/internal/rollout"
)

var everyPage = []string{
	"/", "/queue", "/subject", "/subject?q=203.0.113.66", "/levers", "/levers?route=/login&since=20m", "/audit", "/changes?verify=yes", "/policy?version=1",
}

// pageRig serves the pages, without the log-in, from an API that gives set answers.
type pageRig struct {
	t    *testing.T
	mux  *http.ServeMux
	role access.Role
	csrf string
	// edit may change the JSON of each answer, and failing routes give errors.
	edit    func(string) string
	failing map[string]int
	// orders are the POSTs that the API got: each its route and its body.
	orders []string
}

func newPageRig(t *testing.T, a *answers) *pageRig {
	rig := &pageRig{t: t, mux: http.NewServeMux(), role: access.Admin, csrf: "session", edit: strings.Clone}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		route := strings.TrimPrefix(r.URL.Path, "/api/v1/")
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPost {
			rig.orders = append(rig.orders, route+" "+string(body))
		}
		answer := a.of(route)
		if code := rig.failing[route]; code != 0 {
			w.WriteHeader(code)
			answer = admin.Error{Message: route + " is out of order"}
		}
		text, _ := json.Marshal(answer)
		_, _ = io.WriteString(w, rig.edit(string(text)))
	}))
	t.Cleanup(api.Close)
	client, err := admin.NewClient(api.URL, "token")
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range pages() {
		rig.mux.HandleFunc(p.pattern, func(w http.ResponseWriter, r *http.Request) {
			_ = r.ParseForm()
			p.serve(&visit{w: w, r: r, operator: access.Operator{Name: "ann", Role: rig.role}, csrf: rig.csrf, api: client})
		})
	}
	return rig
}

// shown is a page as a browser would read it.
type shown struct {
	code         int
	url, markup  string
	text         string
	root         *html.Node
	postsByLabel map[string]string
}

func attribute(n *html.Node, name string) string {
	if i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
		return n.Attr[i].Val
	}
	return ""
}

func textOf(n *html.Node) string {
	var text strings.Builder
	for child := range n.Descendants() {
		if child.Type == html.TextNode && child.Parent.Data != "style" && child.Parent.Data != "script" {
			text.WriteString(child.Data)
		}
	}
	return strings.Join(strings.Fields(text.String()), " ")
}

func (rig *pageRig) get(target string) shown {
	rig.t.Helper()
	w := httptest.NewRecorder()
	rig.mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	s := shown{code: w.Code, url: target, markup: w.Body.String(), postsByLabel: map[string]string{}}
	if strings.Contains(s.markup, "could not be drawn") {
		rig.t.Fatalf("%s: %s", target, s.markup)
	}
	s.root, _ = html.Parse(w.Body)
	s.text = textOf(s.root)
	for n := range s.root.Descendants() {
		if n.Data == "button" && attribute(n.Parent, "method") == "post" {
			s.postsByLabel[textOf(n)] = attribute(n.Parent, "action")
		}
	}
	return s
}

// press submits the form of a button with the given fields, and follows the redirect.
func (rig *pageRig) press(s shown, label string, fields url.Values) shown {
	rig.t.Helper()
	if s.postsByLabel[label] == "" {
		rig.t.Fatalf("%s has no button %q, but %v", s.url, label, s.postsByLabel)
	}
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, s.postsByLabel[label], strings.NewReader(fields.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if rig.mux.ServeHTTP(w, r); w.Code != http.StatusSeeOther {
		rig.t.Fatalf("%s: got %d %s", label, w.Code, w.Body)
	}
	return rig.get(w.Header().Get("Location"))
}

func (rig *pageRig) want(text string, parts ...string) {
	rig.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			rig.t.Errorf("no %q in %q", part, text)
		}
	}
}

func TestTheVerdict(t *testing.T) {
	attacked := func(a *answers) { a.Overview.Incidents = badNight().Overview.Incidents }
	paused := func(a *answers) { a.Status.Pause = &control.Pause{Paused: true, Author: "ann", At: minutesAgo(3)} }
	observing := func(a *answers) { a.Status.Mode = admin.Observing }
	for _, test := range []struct {
		want   string
		change func(*answers)
	}{
		{"Calm", func(*answers) {}},
		{"Calm", func(a *answers) { attacked(a); a.Overview.Incidents[0].Open = false }},
		{"Under attack", attacked},
		{"Under a small attack", func(a *answers) { attacked(a); a.Overview.Incidents[0].Severity = incident.Info }},
		{"Under attack. Enforcement is paused", func(a *answers) { attacked(a); paused(a) }},
		{"Under attack. Only observing", func(a *answers) { attacked(a); observing(a) }},
		{"Enforcement is paused", paused},
		{"Only observing", observing},
		{"Not receiving logs", func(a *answers) { a.Overview.Protection.LatestEvent = minutesAgo(11) }},
		{"Not receiving logs", func(a *answers) { observing(a); a.Overview.Protection.LatestEvent = time.Time{} }},
		{"levee is not ready", func(a *answers) { a.Status.Ready = false }},
		{"levee cannot tell just now", func(a *answers) { a.Overview.Protection.Known = false }},
		{"Part of the picture is missing", func(a *answers) { a.Overview.Missing = []string{"ClickHouse is down"} }},
		{"Nothing enforces the decisions", func(a *answers) { a.Status.Enforcers = nil }},
		{"Nothing enforces the decisions", func(a *answers) { a.Status.Enforcers[0].State = admin.Silent }},
		{"Decisions are not taking effect", func(a *answers) { a.Overview.Protection.Met = 5 }},
		{"A circuit is open", func(a *answers) { a.Status.Breakers = badNight().Status.Breakers }},
		{"Calm", func(a *answers) { a.Status.Breakers = badNight().Status.Breakers; a.Status.Breakers[1].Unused = true }},
		{"The origin is overloaded", func(a *answers) { a.Status.Gate = &admin.Gate{Admission: &admin.Admission{Shedding: true}} }},
		{"This levee is an edge", func(a *answers) { a.Status.Edge = true }},
	} {
		a := calmNight()
		test.change(a)
		if s := newPageRig(t, a).get("/"); !strings.Contains(s.markup, "<h1>"+test.want+"</h1>") {
			t.Errorf("want %q, got %q", test.want, s.text)
		}
	}
}

func TestPagesShowWhatTheAPISays(t *testing.T) {
	rig := newPageRig(t, badNight())
	for target, parts := range map[string][]string{
		"/":                       {"A flood and a campaign of at least 1,468 addresses", "203.0.113.66", "Refused 7 of the 7 suspects", "Undo since 03:12", "In the last minute: " + number(badNight().Overview.Buckets[58].Refused) + " refused"},
		"/queue":                  {"12 suspects, 1 waiting", "other people share the address", "Would limit", "Address in 2001:db8:1::/48", "1–5 of 12"},
		"/subject?q=203.0.113.66": {"Left about 393", "until 07:12", "anomaly score is 0.78", "Reloads per minute", "1 more feature", "more pages per minute"},
		"/levers?route=/login":    {"420 requests from at least 97 addresses", "Spared established visitors"},
		"/changes?verify=yes":     {"Policy 3 is on trial on 10% of subjects", "changed or damaged", "Entry 4 does not follow"},
		"/policy?version=1":       {"ladder.ban_for", "Roll back to this"},
	} {
		rig.want(rig.get(target).text, parts...)
	}
	rig.want(rig.get("/queue?action=ban&receipt=old").markup, `href="/queue?action=ban&amp;offset=5"`, `href="/queue.csv?action=ban"`, `value="ban" selected`)
}

func TestPagesAreAccessibleAndFitTheContentPolicy(t *testing.T) {
	for _, a := range []*answers{calmNight(), badNight(), {}} {
		rig := newPageRig(t, a)
		for _, target := range everyPage {
			s, seen := rig.get(target), map[string]int{}
			for n := range s.root.Descendants() {
				if n.Type != html.ElementNode {
					continue
				}
				if seen[n.Data]++; attribute(n, "id") != "" && strings.Count(s.markup, ` id="`+attribute(n, "id")+`"`) > 1 {
					t.Errorf("%s repeats the id %s", target, attribute(n, "id"))
				}
				if problem := problemOf(n); problem != "" {
					t.Errorf("%s: <%s %v> %s", target, n.Data, n.Attr, problem)
				}
			}
			if s.code != http.StatusOK || seen["h1"] != 1 || !strings.Contains(s.markup, "<style>"+stylesheet+"</style>") || !strings.Contains(s.markup, "<script>"+script+"</script>") {
				t.Errorf("%s: status %d, %d headlines, or its style or script differs from the hashed one", target, s.code, seen["h1"])
			}
		}
	}
}

func problemOf(n *html.Node) string {
	address := cmp.Or(attribute(n, "href"), attribute(n, "action"), attribute(n, "src"))
	switch {
	case slices.ContainsFunc(n.Attr, func(a html.Attribute) bool {
		return a.Key == "style" || strings.HasPrefix(a.Key, "on") && a.Key != "open"
	}):
		return "would be blocked"
	case !regexp.MustCompile(`^($|#|/$|/[^/]|data:image/)`).MatchString(address) || strings.Contains(address, "ZgotmplZ"):
		return "leads elsewhere"
	case (n.Data == "input" || n.Data == "select") && attribute(n, "type") != "hidden" && n.Parent.Data != "label" && attribute(n, "aria-label") == "":
		return "has no label"
	case (n.Data == "a" || n.Data == "button") && textOf(n)+attribute(n, "aria-label") == "":
		return "has no name"
	case n.Data == "form" && attribute(n, "method") == "post" && attribute(n.FirstChild, "name") != csrfField:
		return "has no CSRF token"
	}
	return ""
}

func TestViewersSeeNoControlThatTheyCannotUse(t *testing.T) {
	a := badNight()
	a.Case.Explanation.Decisions[0].Author, a.Status.Sites[0].BudgetUntil = "ann", minutesAgo(-5)
	rig := newPageRig(t, a)
	rig.role = access.Viewer
	for _, a.Status.Pause = range []*control.Pause{nil, {Paused: true}} {
		for _, target := range everyPage {
			if posts := rig.get(target).postsByLabel; len(posts) != 1 || posts["Log out"] == "" {
				t.Errorf("%s offers %v", target, posts)
			}
		}
	}
}

func TestTextFromLogsStaysText(t *testing.T) {
	const hostile = `\"'><blink x=\u0026lt;>{{.}}</script>\u202e\u001b[2J\u0000\u2066`
	a := badNight()
	a.Status.Pause, a.Status.Warnings = &control.Pause{Paused: true, Author: "ann", Reason: "why"}, []string{"a warning"}
	a.Case.Suspect = a.Queue.Suspects[3]
	rig := newPageRig(t, a)
	texts := regexp.MustCompile(`("(?:summary|route|agent|agent_family|author|reason|rule|name|about|site|operator|detail|feature|yaml|to|error|verdict)":"|"(?:routes|warnings|notes)":\["|"user:)`)
	rig.edit = func(answer string) string { return texts.ReplaceAllString(answer, "${1}"+hostile) }
	typed := url.QueryEscape(`"><blink>` + "\u202e\xff")
	pardoned := rig.press(rig.get(everyPage[3]), "Pardon", nil)
	for _, target := range append(slices.Clone(everyPage[3:]), "/", "/queue?rule="+typed+"&search="+typed, "/levers?route="+typed, "/audit?kind="+typed, pardoned.url) {
		s := rig.get(target)
		rig.want(s.text, `<blink`, `\u202e`)
		if found := regexp.MustCompile(`<blink|[\x00-\x09\x0b-\x1f\x{202e}\x{2066}]`).FindString(s.markup); found != "" || strings.Count(s.markup, "</script>") != 1 {
			t.Errorf("%s has %q", target, found)
		}
	}
	// What is shown as an escape must still reach the API as it is.
	var order admin.Order
	if err := json.Unmarshal([]byte(strings.TrimPrefix(rig.orders[0], "unban ")), &order); err != nil || order.Subject != "user:\"'><blink x=&lt;>{{.}}</script>\u202e\x1b[2J\x00\u2066ann" {
		t.Errorf("got %q, %v", order.Subject, err)
	}
}

func TestAReceiptSaysWhoAppliedTheOrder(t *testing.T) {
	a := badNight()
	a.Receipt.Enforcers = append(a.Receipt.Enforcers, admin.Enforcer{Name: "web-2", State: admin.Silent})
	a.Receipt.Remaining = a.Case.Explanation.Decisions
	rig := newPageRig(t, a)
	done := rig.press(rig.get("/subject?q=203.0.113.66"), "Pardon", url.Values{"reason": {"a customer"}})
	rig.want(done.text, "Pardoned 203.0.113.66", "Lifted 3 decisions", "still covers it", "Applied by web-1", "Not yet applied (silent) by web-2", "Timeline")
	rig.want(rig.get(done.url).text, "Pardoned 203.0.113.66")
	if want := []string{`unban {"subject":"203.0.113.66","author":"ann","reason":"a customer"}`}; !slices.Equal(rig.orders, want) {
		t.Errorf("got %q", rig.orders)
	}
	if rig.csrf = "another session"; strings.Contains(rig.get(done.url).text, "Pardoned 203") {
		t.Error("another session sees the receipt")
	}
	rig.failing = map[string]int{"confirm": http.StatusConflict, "unban": http.StatusServiceUnavailable}
	rig.want(rig.press(done, "Confirm the ban", nil).text, "Nothing was changed", "Confirm is out of order")
	rig.want(rig.press(done, "Pardon", nil).text, "This may not have worked")
}

func TestALeverDoesWhatItsPreviewShowed(t *testing.T) {
	rig := newPageRig(t, badNight())
	if posts := rig.get("/levers").postsByLabel; posts["Pause"] == "" || posts["Challenge the route"]+posts["Undo 3 decisions"] != "" {
		t.Errorf("without a preview the page offers %v", posts)
	}
	rig.want(rig.press(rig.get("/levers?since=20m&rule=flood"), "Undo 3 decisions", nil).text, "Lifted 3 decisions and took back 2 strikes")
	rig.press(rig.get("/levers?route=/a/**&method=POST&everyone=yes"), "Challenge the route", url.Values{"for": {"10m"}})
	rig.want(strings.Join(rig.orders, "\n"), `undo {"since":"2030-03-14T03:04:10Z","rule":"flood"}`, `challenge {"route":"/a/**","method":"POST","everyone":true,"for":"10m"}`)
}

func TestBreakersAreListedAndTakeOrders(t *testing.T) {
	rig := newPageRig(t, badNight())
	levers := rig.get("/levers")
	rig.want(levers.text, "upstream", "1,200", "forced open", "by ann: migration")
	rig.want(rig.press(levers, "Give the order", url.Values{"name": {"checkout"}, "verb": {"open"}, "for": {"10m"}}).text, "Forced the breaker checkout open")
	rig.press(levers, "Give the order", url.Values{"name": {"upstream"}, "verb": {"reset"}, "for": {"10m"}})
	rig.press(levers, "Reset", nil)
	rig.want(strings.Join(rig.orders, "\n"), `breakers/open {"name":"checkout","for":"10m"`, `breakers/reset {"name":"upstream","author"`, `breakers/reset {"name":"checkout"`)
}

func TestAnEndedTrialIsNotRolledBack(t *testing.T) {
	a := badNight()
	rig := newPageRig(t, a)
	open := rig.get("/changes")
	rig.press(open, "Roll back", nil)
	a.Status.Rollout.Trial.Outcome = rollout.Promoted
	if rig.want(rig.press(open, "Roll back", nil).text, "That trial has ended"); !slices.Equal(rig.orders, []string{"policy/rollback {}"}) {
		t.Errorf("got %q", rig.orders)
	}
}

func TestPagesBearAFailingAudit(t *testing.T) {
	a := badNight()
	a.Pause = admin.PauseReceipt{Pause: control.Pause{Paused: true}, Unreached: a.Status.Enforcers}
	rig := newPageRig(t, a)
	rig.failing = map[string]int{"overview": 503, "queue": 503, "case": 404, "policies": 503}
	rig.want(rig.get("/").text, "levee cannot tell just now", "overview is out of order")
	rig.want(rig.get("/changes").text, "policies is out of order", "Policy 3 is on trial.")
	rig.want(rig.press(rig.get("/levers"), "Pause", nil).text, "Paused all enforcement, but perhaps not everywhere", "(not reached) by web-1")
	for target, code := range map[string]int{"/queue": 503, "/subject?q=x": 404, "/?span=99d": 400, "/queue.csv?offset=x": 400} {
		if s := rig.get(target); s.code != code || !strings.Contains(s.text, "Levers") {
			t.Errorf("%s: got %d %s", target, s.code, s.text)
		}
	}
}
