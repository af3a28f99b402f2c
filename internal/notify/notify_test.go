package notify

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/incident"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

const quiet = incident.Quiet + time.Minute

func TestAnIncidentIsToldWhenItOpensGrowsAndEnds(t *testing.T) {
	r := newRig(t, "", "")
	r.hear(r.flood("shop", schemas.Challenge))
	first := r.expect("a flood begins", "opened info")[0]
	if want := "https://levee.example/?site=shop"; first.Data.Link != want || first.header.Get("Webhook-Signature") != "" {
		t.Errorf("got %s, with the header %v", first.body, first.header)
	}
	r.hear(r.flood("shop", schemas.Ban))
	r.expect("it is banned at once", "")
	r.pass(raiseGap)
	r.expect("a minute later", "escalated warning")
	for range 200 {
		r.hear(r.campaign("ab", 4))
	}
	r.expect("a campaign joins", "")
	r.pass(attackGap)
	r.expect("five minutes later", "escalated warning")
	r.hear(r.campaign("ab", 1500))
	r.expect("it turns critical", "escalated critical")

	r.behind = quiet
	r.pass(quiet)
	r.expect("lines are still to come", "")
	r.behind = 0
	r.pass(0)
	if last := r.expect("it is quiet", "ended critical")[0].Data.Incident; last.Enforced != (incident.Steps{Challenges: 2301, Bans: 1}) || last.Open {
		t.Errorf("got %+v", last)
	}
	r.pass(time.Hour)
	if r.expect("afterwards", ""); r.term.Status().Opened["shop"] != 1 || r.hook().Delivered != 5 {
		t.Errorf("got %+v", r.term.Status())
	}
}

func TestAWebhookHearsOnlyItsSitesAndSeverities(t *testing.T) {
	r := newRig(t, "min_severity: warning, sites: [shop]", "")
	r.hear(r.flood("shop", schemas.Challenge), r.flood("default", schemas.Ban))
	r.pass(quiet)
	r.hear(r.flood("shop", schemas.Challenge))
	r.expect("nothing that it wants", "")
	r.hear(r.flood("shop", schemas.Ban))
	r.pass(quiet)
	r.expect("an incident reaches its severity", "opened warning, ended warning")
}

func TestNothingIsRepeatedAfterACrash(t *testing.T) {
	r := newRig(t, "", "")
	ban, budget := r.flood("shop", schemas.Ban), []Alert{{r.now, "shop", incident.Critical, "site shop: the budget is used up"}}
	r.term.Hear([]incident.Activity{ban}, budget)
	r.pass(0)
	r.expect("before", "opened warning, alert critical")
	r.restart()
	r.term.Hear([]incident.Activity{ban}, budget)
	r.pass(time.Minute)
	r.hear(r.flood("shop", schemas.Ban))
	r.expect("its lines are read again, and it goes on", "")
	r.pass(saveEvery)

	r.now = r.now.Add(3 * time.Hour)
	r.restart()
	r.pass(0)
	if last := r.expect("after a long outage", "ended warning")[0]; last.Data.Incident.Enforced.Bans != 2 {
		t.Errorf("got %s", last.body)
	}
}

func TestABacklogIsNoStorm(t *testing.T) {
	r := newRig(t, "", "")
	for age := 48 * time.Hour; age > 0; age -= 20 * time.Minute {
		old := r.flood("shop", schemas.Ban)
		old.Time = r.now.Add(-age)
		r.term.Hear([]incident.Activity{old}, []Alert{{r.now.Add(-age - stale), "shop", incident.Critical, fmt.Sprint(age)}})
		r.pass(0)
	}
	r.expect("old attacks", "")
	r.hear(r.flood("shop", schemas.Ban))
	r.expect("a present one", "opened warning")
}

func TestAFailingReceiverIsTriedAgain(t *testing.T) {
	r := newRig(t, "secret: {env: KEY}", "")
	r.answerWith(http.StatusBadGateway)
	r.hear(r.flood("shop", schemas.Ban))
	for longest := firstRetry; longest < time.Minute; longest *= 2 {
		before := r.hook().Failed
		r.pass(longest/2 - 1)
		early := r.hook().Failed
		if r.pass(longest/2 + 1); early != before || r.hook().Failed != before+1 {
			t.Fatalf("around %s there were %d, %d and %d attempts", longest, before, early, r.hook().Failed)
		}
	}
	r.answerWith(http.StatusTooManyRequests, "Retry-After", "200")
	r.pass(70 * time.Second)
	r.answerWith(http.StatusAccepted)
	r.pass(199 * time.Second)
	attempts := r.take()
	if status := r.hook(); status.Queued != 1 || status.Failure != "it answered 429 Too Many Requests" {
		t.Fatalf("before the time that it asked for: %+v", status)
	}
	r.restart()
	r.pass(0)
	last, key := r.expect("it is back", "opened warning")[0], must(r.hooks[0].SigningKey())
	for _, attempt := range append(attempts, last) {
		h := attempt.header
		if h.Get("Webhook-Id") != last.ID || h.Get("Webhook-Signature") != sign(key, last.ID, h.Get("Webhook-Timestamp"), last.body) {
			t.Errorf("got %v", h)
		}
	}
	if got := last.header.Get("Webhook-Timestamp"); got != fmt.Sprint(r.now.Unix()) {
		t.Errorf("the last attempt is stamped %s, so a receiver would take it for a replay", got)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheSignatureIsThatOfStandardWebhooks(t *testing.T) {
	key := must(newRig(t, "secret: {env: KEY}", "").hooks[0].SigningKey())
	if got := sign(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`)); got != "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=" {
		t.Errorf("got %s", got)
	}
}

func TestAReceiverThatComesBackHearsHowThingsStand(t *testing.T) {
	r := newRig(t, "", "")
	r.answerWith(http.StatusServiceUnavailable)
	r.hear(r.flood("shop", schemas.Ban))
	r.hear(r.campaign("ab", 2000))
	r.pass(quiet)
	r.hear(r.flood("shop", schemas.Challenge))
	r.hear(r.campaign("cd", 2000))
	r.take()
	r.answerWith(http.StatusOK)
	r.pass(lastRetry)
	r.expect("it is back", "ended critical, opened critical")
}

func TestQueuesAreBounded(t *testing.T) {
	r := newRig(t, "", "")
	r.answerWith(http.StatusServiceUnavailable)
	for site := range MaxQueued + 6 {
		r.hear(r.flood(fmt.Sprint("site", site), schemas.Ban))
	}
	if status := r.hook(); status.Queued != MaxQueued || status.Dropped != 6 {
		t.Errorf("got %+v", status)
	}
	r.pass(quiet)
	if r.pass(maxAge); r.hook().Queued != 0 {
		t.Errorf("a day later: %+v", r.hook())
	}
	if r.term.Hear(make([]incident.Activity, maxInbox+3), nil); r.term.Status().Unheard != 3 {
		t.Errorf("got %+v", r.term.Status())
	}
}

func TestFailuresSayWhyAndHideTheURL(t *testing.T) {
	r := newRig(t, "", "")
	for status, want := range map[int]string{http.StatusNotFound: "404 Not Found", http.StatusTemporaryRedirect: "follows no redirect"} {
		r.answerWith(status, "Location", "/elsewhere")
		r.hear(r.flood(fmt.Sprint(status), schemas.Ban))
		if r.expect("one attempt", "opened warning"); !strings.Contains(r.hook().Failure, want) || r.hook().Queued != 0 {
			t.Errorf("got %+v", r.hook())
		}
	}
	r.locked(func() { r.answer = func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() } })
	r.term.receivers[0].client.Timeout = 10 * time.Millisecond
	if r.hear(r.flood("shop", schemas.Ban)); r.hook().Failure != "no answer within 10ms" || r.hook().Queued != 1 {
		t.Errorf("got %+v", r.hook())
	}
	closed := newRig(t, "", "http://user:hunter2@127.0.0.1:"+testenv.ReservePorts(t, 1)[0]+secretPath)
	closed.hear(closed.flood("shop", schemas.Ban))
	all := r.logs.String() + closed.logs.String() + string(closed.saved)
	if !strings.Contains(all, "connection refused") || strings.Contains(all, "hunter2") || strings.Contains(all, "127.0.0.1") {
		t.Errorf("got %s", all)
	}
}

func TestAStateThatCannotBeKeptStopsNoMessage(t *testing.T) {
	r := newRig(t, "", "")
	for site, saved := range []string{`{"version": 1, "outb`, `{"outboxes": {"chat": null}}`} {
		r.saved, r.saveErr = []byte(saved), errors.New("the disk is full")
		r.restart()
		r.hear(r.flood(fmt.Sprint(site), schemas.Ban))
		if r.expect(saved, "opened warning"); r.term.Status().Unsaved != "the disk is full" {
			t.Errorf("got %+v", r.term.Status())
		}
	}
	r.saved = []byte(`{"version": 2}`)
	if err := r.term.Lead(t.Context(), r); !errors.Is(err, compat.ErrNewer) {
		t.Errorf("got %v", err)
	}
}

func TestLogTextIsInertInSlack(t *testing.T) {
	r := newRig(t, "format: slack", "")
	attack := r.flood("shop", schemas.Ban)
	attack.Routes = []string{"/<!channel>/<https://evil.example|*here*>&\x1b", "/" + strings.Repeat("&", 3000)}
	r.hear(attack)
	var got struct {
		Text   string
		Blocks []slackBlock
	}
	check(t, json.Unmarshal(r.take()[0].body, &got))
	want := "*Incident on shop (warning)*\nA flood on shop: levee made 1 ban.\n<https://levee.example/?site=shop|Open the console>"
	if got.Text != want || got.Blocks[0].Text.Text != want {
		t.Errorf("got %+v", got)
	}
	attack.Routes, attack.Site = attack.Routes[:1], "default"
	r.hear(attack)
	details := got.Blocks[1].Elements
	if slices.ContainsFunc(details, func(text slackText) bool { return text.Type != "plain_text" || len(text.Text) > 2000 }) {
		t.Errorf("got %+v", details)
	}
	check(t, json.Unmarshal(r.take()[0].body, &got))
	if routes := got.Blocks[1].Elements[2].Text; routes != `Routes: /&lt;!channel&gt;/&lt;https://evil.example|*here*&gt;&amp;\x1b` {
		t.Errorf("got %s", routes)
	}
}
