package enforcer

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	coder "github.com/coder/websocket"
	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

// outerWriter is that of a logging middleware, which leaves the rest to [http.ResponseController].
type outerWriter struct{ http.ResponseWriter }

func (w outerWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestTheSocketGuardWorksUnderEveryLibrary(t *testing.T) {
	under := func(handler http.HandlerFunc) func(*rig) string {
		return func(r *rig) string { return r.serve(r.Middleware(handler), Server{}) }
	}
	for name, serve := range map[string]func(*rig) string{
		"the proxy": func(r *rig) string { return r.proxyTo(echoMessages, Server{}) },
		"gorilla":   under(echoMessages),
		"the proxy, inside a writer that only unwraps": func(r *rig) string {
			origin := httptest.NewServer(http.HandlerFunc(echoMessages))
			r.t.Cleanup(origin.Close)
			proxy, _ := r.Proxy(origin.URL)
			return r.serve(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { proxy.ServeHTTP(outerWriter{w}, request) }), Server{})
		},
		"coder": under(func(w http.ResponseWriter, r *http.Request) {
			conn, _ := coder.Accept(w, r, &coder.AcceptOptions{CompressionMode: coder.CompressionContextTakeover})
			defer conn.CloseNow() //nolint:errcheck // The gate may have closed it.
			for conn.SetReadLimit(-1); ; {
				if kind, data, err := conn.Read(r.Context()); err != nil || conn.Write(r.Context(), kind, data) != nil {
					return
				}
			}
		}),
		"gobwas, beyond its handler": under(func(w http.ResponseWriter, r *http.Request) {
			conn, _, _, _ := ws.UpgradeHTTP(r, w)
			go func() {
				defer conn.Close()
				for {
					if data, op, err := wsutil.ReadClientData(conn); err != nil || wsutil.WriteServerMessage(conn, op, data) != nil {
						return
					}
				}
			}()
		}),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, guarding(), withQuotas(signalling))
			address := serve(r)
			c := call(t, address, suspect, "/ws", "Sec-WebSocket-Extensions", "permessage-deflate", "Early", string(clientFrame(ws.OpText, true, aJoin)))
			if agreed := c.handshake.Header.Get("Sec-WebSocket-Extensions"); agreed != "" {
				t.Errorf("the origin agreed to %s", agreed)
			}
			c.wantNext(aJoin)
			offer := `{ "type":"offer", "sdp":"` + strings.Repeat(`é\u00e9`, 10_000) + `"}`
			c.raw(clientFrame(ws.OpText, false, offer[:26]), clientFrame(ws.OpPing, true, "between")).wantNext("between")
			c.raw(clientFrame(ws.OpContinuation, true, offer[26:])).wantNext(offer)
			c.want(aJoin, "echo").want(aJoin, "rate_limited").want(aCandidate, "echo")

			unguarded := call(t, address, suspect, "/chat").want("{ not JSON", "echo")
			r.impose(suspect, schemas.Ban)
			r.patrol()
			for _, c := range []*caller{c, unguarded} {
				c.wantNext("closed 1008 banned")
				c.Close()
			}
			eventually(t, "the sockets are forgotten", func() bool { s := r.Stats().WebSockets; return s.Open == 0 && s.Guarded == 0 })
		})
	}
}

func TestOnlyQuotasOnMessageTypesCountMessages(t *testing.T) {
	r := newRig(t, guarding(), withQuotas(signalling, Quota{Name: "requests", Limit: 2, Per: time.Hour}))
	address := r.proxyTo(echoMessages, Server{})
	c := call(t, address, suspect, "/ws")
	if passed := c.passing(aCandidate); passed != 30 {
		t.Errorf("%d candidates passed", passed)
	}
	reply := c.raw(clientFrame(ws.OpText, true, `{"Typ\u0065":"JOIN"}`)).next()
	want := `{"type":"levee_error","error_code":"rate_limited","message_type":"join","retry_after_ms":1200000,"backoff_strategy":"decorrelated_jitter",` +
		`"backoff_base_ms":1000,"backoff_cap_ms":1200000,"quota_reset_at":"2026-05-04T11:00:00Z","reference":"`
	if !strings.HasPrefix(reply, want) {
		t.Errorf("the reply is %s", reply)
	}
	if reply := c.raw(clientFrame(ws.OpText, true, `{"type":"joın"}`)).next(); !strings.HasPrefix(reply, want) {
		t.Errorf("a join in another case got %s", reply)
	}
	call(t, address, suspect, "/ws").want(aCandidate, "rate_limited")
	if status := call(t, address, suspect, "/ws").handshake.StatusCode; status != http.StatusTooManyRequests {
		t.Errorf("a third handshake got %d", status)
	}
	call(t, address, "192.0.2.1", "/x/..//%57s").want(`{"type":1,"type":2}`, "malformed ambiguous_type")
}

func TestMessageQuotasFollowAUserToAnotherGate(t *testing.T) {
	url, prefix := testenv.Redis(t)
	shared := func(o *Options) { o.Redis = Redis{URL: url, Prefix: prefix} }
	a, b := newRig(t, guarding(), withQuotas(signalling), shared), newRig(t, guarding(), withQuotas(signalling), shared)
	eventually(t, "the gates have met", func() bool {
		a.advance(10 * time.Millisecond)
		b.advance(10 * time.Millisecond)
		return a.Stats().Gates == 2 && b.Stats().Gates == 2
	})
	first, second := a.proxyTo(echoMessages, Server{}), b.proxyTo(echoMessages, Server{})
	call(t, first, suspect, "/ws", "X-User", "alice").want(aJoin, "echo").want(aJoin, "echo").want(aJoin, "echo").Close()
	// Asking about alice would spend her quota at the second gate too. Posts arrive in order, so a later client's count tells.
	marker := 0
	eventually(t, "the second gate has heard", func() bool {
		marker++
		a.admitted(3, nth(marker), "GET /", "X-Message", "join")
		a.advance(10 * time.Millisecond)
		b.advance(10 * time.Millisecond)
		return marker > 1 && b.admitted(1, nth(marker/2), "GET /", "X-Message", "join") == 0
	})
	call(t, second, "192.0.2.1", "/ws", "X-User", "alice").want(aJoin, "rate_limited")
	call(t, second, "192.0.2.1", "/ws", "X-User", "bob").want(aJoin, "echo")
}

func TestBansOfEveryKindCloseIdleSockets(t *testing.T) {
	r := newRig(t, func(o *Options) { guarding()(o); o.Policy.WebSockets = WebSockets{} })
	address := r.proxyTo(echoMessages, Server{})
	bystander := call(t, address, "192.0.2.200", "/", "X-User", "bob", "Sec-WebSocket-Extensions", "permessage-deflate")
	if bystander.handshake.Header.Get("Sec-WebSocket-Extensions") == "" {
		t.Error("an unguarded route has lost its compression")
	}
	bystander = call(t, address, "192.0.2.200", "/", "X-User", "bob")
	banned := map[string]*caller{
		suspect: call(t, address, suspect, "/"), "2001:db8::/48": call(t, address, "2001:db8::1", "/"),
		"user:alice": call(t, address, "192.0.2.200", "/", "X-User", "alice"), "device:d": call(t, address, "192.0.2.200", "/", "X-Device", "d"),
	}
	r.SetPause(control.Pause{Paused: true, At: start})
	r.impose("192.0.2.200", schemas.Challenge)
	for subject, c := range banned {
		r.impose(subject, schemas.Ban)
		r.patrol()
		c.want("in a pause", "echo")
	}
	r.SetPause(control.Pause{At: start.Add(time.Second)})
	for _, c := range banned {
		c.wantNext("closed 1008 banned")
	}
	bystander.want("still here", "echo")
}

func TestLimitsAndChallengesSlowOpenSockets(t *testing.T) {
	joins := signalling
	joins.MessageTypes = []string{"join"}
	joins.Limit = 40
	r := newRig(t, guarding(), withQuotas(joins))
	address := r.proxyTo(echoMessages, Server{})
	const limited, challenged, solver = "192.0.2.1", "192.0.2.2", "192.0.2.3"
	callers := map[string]*caller{limited: call(t, address, limited, "/ws"), challenged: call(t, address, challenged, "/ws")}
	r.impose(limited, schemas.Limit, func(d *schemas.Decision) { d.PerMinute = 150 })
	r.impose(challenged, schemas.Challenge)
	r.impose(solver, schemas.Challenge)
	pass := r.earnPass(solver)
	callers[solver] = call(t, address, solver, "/ws", "Cookie", pass[len(pass)-1])
	for client, want := range map[string][2]int{limited: {2, 150}, challenged: {2, 58}, solver: {4, 500}} {
		if got := [2]int{callers[client].passing(aJoin), callers[client].passing(aCandidate)}; got != want {
			t.Errorf("%s sent %v joins and candidates, want %v", client, got, want)
		}
	}
	if reply := callers[challenged].raw(clientFrame(ws.OpText, true, aCandidate)).next(); !strings.Contains(reply, `"challenge_required"`) || !strings.Contains(reply, `"challenge_url":"/.levee/`) {
		t.Errorf("the reply is %s", reply)
	}
	r.expect("a request beside the messages", r.send(challenged, "POST /"), http.StatusOK)
	r.impose("192.0.2.0/24", schemas.Challenge, func(d *schemas.Decision) { d.VoidsPasses = true })
	if passed := callers[solver].passing(aCandidate); passed != 60 {
		t.Errorf("%d passed on a void pass", passed)
	}
	r.impose(limited, schemas.Ban)
	if got := callers[limited].ask(aCandidate); got != "banned" && got != "closed 1008 banned" {
		t.Errorf("a banned client's message got %q", got)
	}
}

// awaitClosing patrols until the gate has closed so many sockets, since it spares one whose origin is not yet reading.
func (r *rig) awaitClosing(reason string, count uint64) {
	r.t.Helper()
	eventually(r.t, "sockets are closed for "+reason, func() bool { r.patrol(); return r.Stats().WebSockets.Closed[reason] == count })
}

func TestSocketsHaveDeadlinesToJoinAndToFinishAMessage(t *testing.T) {
	r := newRig(t, guarding(func(w *WebSockets) { w.Join = []string{"join"} }))
	address := r.proxyTo(echoMessages, Server{})
	joined, late, slow := call(t, address, suspect, "/ws"), call(t, address, suspect, "/ws"), call(t, address, suspect, "/ws")
	slow.want(aJoin, "echo").raw(clientFrame(ws.OpText, false, "{"), clientFrame(ws.OpPing, true, "begun")).wantNext("begun")
	r.advance(10*time.Second - 1)
	r.patrol()
	joined.want(aJoin, "echo")
	late.want(aCandidate, "echo")
	r.advance(1)
	r.awaitClosing("no_join", 1)
	late.wantNext("closed 1008 no_join")
	slow.raw(clientFrame(ws.OpContinuation, false, " "), clientFrame(ws.OpPing, true, "alive")).wantNext("alive")
	r.advance(20 * time.Second)
	r.awaitClosing("stalled", 1)
	slow.wantNext("closed 1008 stalled")
	r.advance(time.Hour)
	r.patrol()
	joined.want(aCandidate, "echo")
}

func TestOnlyASocketThatNeverAskedToJoinHasStalled(t *testing.T) {
	r := newRig(t, guarding(func(w *WebSockets) {
		w.Join, w.Checker = []string{"join"}, checkerFunc(func(Message) error { return &MessageError{Cause: "rule_error", Blameless: true} })
	}))
	address := r.proxyTo(echoMessages, Server{})
	call(t, address, "192.0.2.1", "/ws").want(aJoin, "withheld rule_error")
	call(t, address, "192.0.2.2", "/ws").want(aCandidate, "withheld rule_error")
	r.advance(10 * time.Second)
	r.awaitClosing("no_join", 2)
	eventually(t, "the sockets are gone", func() bool { return r.Stats().WebSockets.Open == 0 })
	var stalled []string
	for _, e := range r.reported() {
		if e.Gate == schemas.GateStalled {
			stalled = append(stalled, e.Client.String())
		}
	}
	if !slices.Equal(stalled, []string{"192.0.2.2"}) {
		t.Errorf("stalled were %v", stalled)
	}
	for _, kind := range []string{"join", otherType} {
		if counts := r.Stats().WebSockets.Messages[kind]; counts[withheld] != 1 || counts[schemas.GateAllowed]+counts[schemas.GateStalled] != 0 {
			t.Errorf("the messages of the type %s count as %v", kind, counts)
		}
	}
}

func TestAJoinMayWaitOnceForItsOwnQuota(t *testing.T) {
	for per, granted := range map[time.Duration]time.Duration{time.Minute: time.Minute, time.Hour: maxOwnWait} {
		r := newRig(t, guarding(func(w *WebSockets) { w.Join = []string{"join"} }), withQuotas(Quota{Name: "joins", MessageTypes: []string{"join"}, Limit: 1, Per: per}))
		address := r.proxyTo(echoMessages, Server{})
		call(t, address, suspect, "/ws").want(aJoin, "echo")
		patient, late := call(t, address, suspect, "/ws").want(aJoin, "rate_limited"), call(t, address, suspect, "/ws").want(aJoin, "rate_limited")
		witness := call(t, address, suspect, "/ws").want(aCandidate, "echo")
		r.advance(granted + 9*time.Second)
		r.awaitClosing("no_join", 1)
		witness.wantNext("closed 1008 no_join")
		if per == granted {
			patient.want(aJoin, "echo")
		} else {
			patient.want(aCandidate, "echo").Close()
			eventually(t, "it is gone", func() bool { return r.Stats().WebSockets.Open == 2 })
		}
		late.want(aJoin, "rate_limited")
		r.advance(time.Second)
		r.awaitClosing("no_join", 2)
		late.wantNext("closed 1008 no_join")
	}
}

func TestASocketIOPacketAndItsAttachmentsAreOneMessage(t *testing.T) {
	r := newRig(t, guarding(func(w *WebSockets) { w.SocketIO, w.MaxMessageBytes = true, 200 }),
		withQuotas(Quota{Name: "chat", MessageTypes: []string{"chat"}, Limit: 1, Per: time.Hour}))
	c := call(t, r.proxyTo(echoMessages, Server{}), suspect, "/ws")
	const packet = `452-["chat",{"_placeholder":true,"num":0},{"_placeholder":true,"num":1}]`
	data := clientFrame(ws.OpBinary, true, "\x00\xff")
	refused := func(cause string) {
		t.Helper()
		if got := c.next(); !strings.Contains(got, cause) {
			t.Fatalf("got %q, want a refusal as %s", got, cause)
		}
	}
	c.want(packet, "echo").want("3", "echo").raw(data).wantNext("\x00\xff")
	c.want("bAP8=", "echo").raw(data)
	refused("opaque")
	c.raw(clientFrame(ws.OpText, true, packet), data, data)
	refused("rate_limited")
	c.want("3", "echo")
	if counts := r.Stats().WebSockets.Messages; counts["chat"][schemas.GateAllowed] != 1 || counts[otherType][schemas.GateAllowed] != 2 {
		t.Errorf("the counts are %v", counts)
	}
	half := strings.Repeat("x", 100)
	c.want(`462-7[]`, "echo").raw(clientFrame(ws.OpBinary, true, half)).wantNext(half)
	c.raw(clientFrame(ws.OpBinary, true, half)).wantNext("closed 1009 too_big")
}

func TestNoFramePassesInAHandshakesBody(t *testing.T) {
	r := newRig(t, guarding())
	address := r.proxyTo(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		if data, err := wsutil.ReadClientMessage(buffered, nil); err == nil {
			t.Errorf("the origin read %s", data[0].Payload)
		}
	}, Server{})
	frame := string(clientFrame(ws.OpText, true, aJoin))
	if status := call(t, address, suspect, "/ws", "Content-Length", fmt.Sprint(len(frame)), "Early", frame).handshake.StatusCode; status != http.StatusBadRequest {
		t.Errorf("a handshake with a body got %d", status)
	}
	// Java's client offers HTTP/2 with every request.
	request, w := newRequest(suspect, "POST /ws", "Upgrade", "h2c"), httptest.NewRecorder()
	request.ContentLength = 1
	r.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, request)
	r.expect("a form that offers HTTP/2", w, http.StatusOK)
}

func TestAbuseClosesASocketWithAFittingCode(t *testing.T) {
	r := newRig(t, guarding(), withQuotas(signalling))
	address, n := r.proxyTo(echoMessages, Server{}), 0
	for want, frames := range map[string][]byte{
		"closed 1008 rate_limited": bytes.Repeat(clientFrame(ws.OpText, true, aJoin), 3+refusalBurst+1),
		"closed 1008 malformed":    bytes.Repeat(clientFrame(ws.OpBinary, true, "\x00"), refusalBurst/malformedWeight+1),
		"closed 1008 frame_flood":  bytes.Repeat(clientFrame(ws.OpPong, true, ""), 1000),
		"closed 1009 too_big":      clientFrame(ws.OpText, true, strings.Repeat("x", 128<<10+1)),
		"closed 1002 protocol":     ws.MustCompileFrame(ws.NewTextFrame([]byte(aJoin))),
		"closed 1007 not_utf8":     clientFrame(ws.OpText, true, "\xff"),
	} {
		n++
		c := call(t, address, nth(n), "/ws").raw(frames)
		got := c.next()
		for !strings.HasPrefix(got, "closed") {
			got = c.next()
		}
		if c.Close(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if status := call(t, address, suspect, "/"+strings.Repeat("/", maxEventText)+"ws").handshake.StatusCode; status != http.StatusRequestURITooLong {
		t.Errorf("a padded path got %d", status)
	}
}

func TestAnObservedSocketLosesNothingUntilEnforcementBegins(t *testing.T) {
	r := newRig(t, guarding(func(w *WebSockets) { w.Join, w.MaxMessageBytes = []string{"hello"}, 200 }), withQuotas(signalling),
		func(o *Options) { o.Policy.Enforce = schemas.Allow })
	address := r.proxyTo(echoMessages, Server{})
	c, broken := call(t, address, suspect, "/ws"), call(t, address, suspect, "/ws")
	c.want(aJoin, "echo").want(aJoin, "echo").want(aJoin, "echo").want(aJoin, "echo").want("{", "echo")
	half := strings.Repeat("x", 150)
	broken.raw(clientFrame(ws.OpText, false, half), clientFrame(ws.OpContinuation, true, half)).wantNext(half + half)
	r.advance(time.Minute)
	eventually(t, "a fault, a size and a deadline are counted", func() bool { r.patrol(); return r.Stats().WebSockets.Spared == 3 })
	if c.want(`{"type":"hello"}`, "echo"); r.Stats().Alerts == 0 {
		t.Error("the quota did not alert")
	}
	policy := r.options.Policy
	policy.Enforce = schemas.Ban
	if err := r.Reload(policy); err != nil {
		t.Fatal(err)
	}
	r.patrol()
	broken.wantNext("closed 1009 too_big")
	if c.want(aJoin, "rate_limited"); r.Stats().WebSockets.Messages["join"][schemas.GateAllowed] != 4 {
		t.Errorf("the reload lost counts: %v", r.Stats().WebSockets.Messages)
	}
	policy.WebSockets = WebSockets{}
	if err := r.Reload(policy); err != nil {
		t.Fatal(err)
	}
	c.want(aJoin, "echo").want(half+half, "echo")
}

func TestChecksRefuseMessagesAndNoContentLeaks(t *testing.T) {
	var log lockedText
	checker := checkerFunc(func(m Message) error {
		switch text := string(m.Data); {
		case strings.Contains(text, "bad"):
			return &MessageError{Cause: "sdp"}
		case strings.Contains(text, "private"):
			return &MessageError{Cause: "candidate", Blameless: true}
		case strings.Contains(text, "mixed"):
			return &MessageError{Cause: "candidate", Blameless: true, Instead: fmt.Appendf(nil, `[%q,%q]`, m.Type, m.User)}
		case strings.Contains(text, "careless"):
			return errors.New(text)
		case strings.Contains(text, "panic"):
			panic(text)
		}
		return nil
	})
	r := newRig(t, guarding(func(w *WebSockets) { w.SocketIO, w.Checker = true, checker }), func(o *Options) { o.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	r.mayPanic = true
	c := call(t, r.proxyTo(echoMessages, Server{}), suspect, "/ws?token=canary", "X-User", "alice", "Origin", "https://rtc.example")
	c.want("2", "echo").want(`42["canary"]`, "echo").want(`42["offer","canary panic"]`, "echo")
	end := `,"reference":"` + r.references.Make(netip.MustParseAddr(suspect), "") + `"}]`
	c.want(`42/rtc,7["offer","canary bad"]`, `42/rtc,["levee_error",{"type":"levee_error","error_code":"malformed","message_type":"offer","cause":"sdp"`+end)
	c.want(`42["offer","canary private"]`, `42["levee_error",{"type":"levee_error","error_code":"withheld","message_type":"offer","cause":"candidate"`+end)
	c.want(`42["offer","canary careless"]`, `42["levee_error",{"type":"levee_error","error_code":"malformed","message_type":"offer","cause":"other"`+end)
	c.want(`427["offer","canary mixed"]`, `427["offer","alice"]`).want("canary\xff", "closed 1007 not_utf8")
	eventually(t, "all is reported", func() bool { return strings.Contains(log.String(), "message checker") && r.Stats().EventsSent == 10 })

	var got []string
	for _, e := range r.reported()[1:] {
		got = append(got, fmt.Sprint(e.MessageType, e.Notice.Rule, " ", e.Gate, " ", e.RequestBytes, " ", e.User, " ", e.Deliberate))
	}
	if want := []string{
		"other allowed 1 alice true", "other allowed 12 alice true", "offer allowed 26 alice true", "offer malformed 30 alice true",
		"offer allowed 28 alice true", "offer malformed 29 alice true", "offer allowed 27 alice true",
		"websocket.not_utf8  0 alice false", "other malformed 0 alice true",
	}; !slices.Equal(got, want) {
		t.Errorf("the events are\n%s", strings.Join(got, "\n"))
	}
	if all := fmt.Sprintf("%+v %+v %s", r.events[1:], r.Stats(), log.String()); strings.Contains(all, "canary") {
		t.Errorf("content leaked: %s", all)
	}
}

func TestAForeignPagesSocketIsNotDeliberate(t *testing.T) {
	r := newRig(t, guarding())
	call(t, r.proxyTo(echoMessages, Server{}), suspect, "/ws", "Origin", "https://evil.example", "X-Forwarded-Proto", "https").want(aJoin, "echo")
	if events := r.reported(); len(events) != 2 || events[0].Deliberate || events[1].Deliberate {
		t.Errorf("the events are %+v", events)
	}
}

func TestExtendedConnectIsNoWayRoundTheGuardOrABan(t *testing.T) {
	r := newRig(t, guarding())
	handler := r.Middleware(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.impose(suspect, schemas.Ban)
		if r.patrol(); request.Context().Err() != nil {
			w.WriteHeader(http.StatusGone)
		}
	}))
	for _, test := range []struct {
		path string
		want int
	}{{"/ws", http.StatusHTTPVersionNotSupported}, {"/chat", http.StatusGone}} {
		request, w := newRequest(suspect, "GET "+test.path, ":protocol", "websocket"), httptest.NewRecorder()
		request.Method, request.ProtoMajor = http.MethodConnect, 2
		handler.ServeHTTP(w, request)
		r.expect(test.path, w, test.want)
	}
}

func TestMistakesInTheSocketGuardAreNamed(t *testing.T) {
	r := newRig(t)
	for want, w := range map[string]WebSockets{
		"differ only in case": {Types: []string{"Join"}}, "printable characters": {Types: []string{"a\nb"}}, "only a quota": {Join: []string{"*"}},
		"single dots": {TypeField: "a..b"}, "no type field": {TypeField: "a", SocketIO: true}, "no site is named": {Sites: []string{"shop"}},
		"cannot be negative": {JoinTimeout: -1}, "size must be": {MaxMessageBytes: 1 << 30}, "begin with /": {Routes: []string{"ws"}},
	} {
		w.Routes = append(w.Routes, "/ws")
		if err := r.Reload(Policy{WebSockets: w, Quotas: []Quota{signalling}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnOpenBreakerHoldsBackJoinsAndClosesIdleSocketsSooner(t *testing.T) {
	r := newRig(t, guarding(func(w *WebSockets) { w.Join, w.IdleTimeout = []string{"join"}, time.Minute }), func(o *Options) {
		o.Policy.Breakers = []Breaker{{Name: "invites", MessageTypes: []string{"invite", "join"}}, {Name: "upstream"}}
	})
	address := r.proxyTo(echoMessages, Server{})
	idle, beating, waiting := call(t, address, suspect, "/ws").want(aJoin, "echo"), call(t, address, suspect, "/ws").want(aJoin, "echo"), call(t, address, suspect, "/ws")
	if err := r.OpenBreaker("invites", "alice", "a test", start.Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	r.advance(9 * time.Second)
	waiting.want(`{"type":"invite"}`, "circuit_open").want(aJoin, "circuit_open")
	r.advance(9 * time.Second)
	r.patrol()
	waiting.want(aCandidate, "echo").Close()
	eventually(t, "the waiting socket is gone", func() bool { return r.Stats().WebSockets.Open == 2 })
	r.advance(12 * time.Second)
	beating.raw(clientFrame(ws.OpPing, true, "beat")).wantNext("beat")
	if r.patrol(); len(r.Stats().WebSockets.Closed) > 0 {
		t.Fatalf("closed too soon: %v", r.Stats().WebSockets.Closed)
	}
	if err := r.OpenBreaker("upstream", "alice", "a test", start.Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	r.awaitClosing("idle", 1)
	idle.wantNext("closed 1001 idle")
	beating.raw(clientFrame(ws.OpPing, true, "beat")).wantNext("beat")
	beating.want(aCandidate, "circuit_open").want(`{"text":"without a type"}`, "circuit_open").want("ping", "echo")
}

func TestAnOpenSocketMeetsAFeedAtItsNextMessage(t *testing.T) {
	r := feedRig(t, Feed{Observe: true}, guarding())
	c := call(t, r.proxyTo(echoMessages, Server{}), suspect, "/ws").want(aJoin, "echo")
	policy := r.options.Policy
	policy.Feeds = []Feed{{Name: "bad", File: policy.Feeds[0].File}}
	if err := r.Reload(policy); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the feed is in use", func() bool { return r.Stats().Feeds[0].InUse })
	c.want(aJoin, "listed").wantNext("closed 1008 listed")
}
