package daemon

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/pion/ice/v4"
	"github.com/pion/webrtc/v4"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

// signal is a message of the test's signalling protocol.
type signal struct {
	Type      string                   `json:"type"`
	SDP       string                   `json:"sdp,omitempty"`
	Candidate *webrtc.ICECandidateInit `json:"candidate,omitempty"`
	ErrorCode string                   `json:"error_code,omitempty"`
}

// rooms is a signalling server. It confirms joins, and passes all else on to the others at the same path.
type rooms struct {
	mu            sync.Mutex
	members       map[*websocket.Conn]string
	joins, offers atomic.Int64
}

func (s *rooms) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	for m := (signal{}); conn.ReadJSON(&m) == nil; m = (signal{}) {
		s.mu.Lock()
		for other, room := range s.members {
			if m.Type != "join" && other != conn && room == r.URL.Path {
				_ = other.WriteJSON(m) // It may have left.
			}
		}
		switch m.Type {
		case "join":
			s.joins.Add(1)
			s.members[conn] = r.URL.Path
			_ = conn.WriteJSON(signal{Type: "joined"})
		case "offer":
			s.offers.Add(1)
		}
		s.mu.Unlock()
	}
}

// dialSocket gives nil if the gate refuses the handshake.
func (r *rig) dialSocket(from, target string) *websocket.Conn {
	r.t.Helper()
	conn, response, err := new(websocket.Dialer).Dial("ws://"+r.daemon.gate.listener.Addr().String()+target, http.Header{"X-Forwarded-For": {from}})
	if response == nil {
		r.t.Fatal(err)
	}
	if response.Body.Close(); conn != nil {
		r.t.Cleanup(func() { conn.Close() })
		check(r.t, conn.SetReadDeadline(time.Now().Add(2*time.Minute)))
	}
	return conn
}

func (r *rig) joinRoom(from, target string) *websocket.Conn {
	r.t.Helper()
	conn := r.dialSocket(from, target)
	check(r.t, errors.Join(conn.WriteJSON(signal{Type: "join"}), conn.ReadJSON(new(signal))))
	return conn
}

// pionPeer trickles its candidates through the gate.
type pionPeer struct {
	*webrtc.PeerConnection
	t *testing.T
	// mu keeps a description ahead of its candidates.
	mu     sync.Mutex
	socket *websocket.Conn
}

func (r *rig) newPionPeer(from string) *pionPeer {
	var settings webrtc.SettingEngine
	settings.SetIncludeLoopbackCandidate(true)
	settings.SetIPFilter(net.IP.IsLoopback)
	settings.SetICEMulticastDNSMode(ice.MulticastDNSModeDisabled)
	settings.SetNetworkTypes([]webrtc.NetworkType{webrtc.NetworkTypeUDP4})
	connection, err := webrtc.NewAPI(webrtc.WithSettingEngine(settings)).NewPeerConnection(webrtc.Configuration{})
	check(r.t, err)
	p := &pionPeer{PeerConnection: connection, t: r.t, socket: r.joinRoom(from, "/rooms/call?token=canary")}
	p.OnICECandidate(func(c *webrtc.ICECandidate) {
		if c != nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.must(p.socket.WriteJSON(signal{Type: "candidate", Candidate: new(c.ToJSON())}))
		}
	})
	var listening sync.WaitGroup
	listening.Go(p.listen)
	r.t.Cleanup(func() {
		p.socket.Close()
		listening.Wait()
		p.must(p.GracefulClose())
	})
	return p
}

func (p *pionPeer) must(err error) {
	if err != nil {
		p.t.Errorf("a peer: %v", err)
	}
}

func (p *pionPeer) describe(description webrtc.SessionDescription, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.must(errors.Join(err, p.SetLocalDescription(description), p.socket.WriteJSON(signal{Type: description.Type.String(), SDP: description.SDP})))
}

func (p *pionPeer) listen() {
	for m := (signal{}); p.socket.ReadJSON(&m) == nil; m = (signal{}) {
		switch m.Type {
		case "candidate":
			p.must(p.AddICECandidate(*m.Candidate))
		case "offer", "answer":
			if p.must(p.SetRemoteDescription(webrtc.SessionDescription{Type: webrtc.NewSDPType(m.Type), SDP: m.SDP})); m.Type == "offer" {
				p.describe(p.CreateAnswer(nil))
			}
		default:
			p.t.Errorf("an honest peer got %+v", m)
		}
	}
}

// placeCall gives a data channel whose other end echoes, and what comes back on it.
func (r *rig) placeCall() (caller *pionPeer, channel *webrtc.DataChannel, echoes *atomic.Int64) {
	caller, callee, echoes := r.newPionPeer("198.51.100.1"), r.newPionPeer("198.51.100.2"), new(atomic.Int64)
	callee.OnDataChannel(func(c *webrtc.DataChannel) {
		c.OnMessage(func(m webrtc.DataChannelMessage) { callee.must(c.Send(m.Data)) })
	})
	channel, err := caller.CreateDataChannel("call", nil)
	check(r.t, err)
	channel.OnOpen(func() { caller.must(channel.SendText("hello")) })
	channel.OnMessage(func(webrtc.DataChannelMessage) { echoes.Add(1) })
	caller.describe(caller.CreateOffer(nil))
	return caller, channel, echoes
}

// stormer sends one message over and over, and reconnects when it must.
type stormer struct {
	from    string
	message signal
	// idle is a second socket, which only a ban closes.
	socket, idle *websocket.Conn
	refusals     map[string]int
	steps        []schemas.Action
}

func (s *stormer) send(r *rig, count int) {
	if s.socket == nil {
		s.socket = r.dialSocket(s.from, "/ws")
	}
	for ; count > 0 && s.socket != nil; count-- {
		var reply signal
		if s.socket.WriteJSON(s.message) != nil || s.socket.ReadJSON(&reply) != nil {
			s.socket.Close()
			s.socket = nil
		}
		s.refusals[reply.ErrorCode]++
	}
}

func (r *rig) settleMessages() {
	r.until("the messages are counted", func() bool {
		s := r.daemon.gate.Stats()
		reported := uint64(0)
		for _, counts := range append(slices.Collect(maps.Values(s.WebSockets.Messages)), s.Outcomes) {
			for _, count := range counts {
				reported += count
			}
		}
		return r.status().Events >= reported
	})
}

// manualsSignalling gives the manual's example, with the default checks and candidates on loopback.
func manualsSignalling(t *testing.T) string {
	page, err := os.ReadFile("../../docs/websockets.md")
	check(t, err)
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	return strings.Replace(example, "  websockets:\n", "  websockets:\n    checks: {candidates: {allow: [loopback]}}\n", 1)
}

func TestPeersConnectWhileAStormGoesUpTheLadder(t *testing.T) {
	t.Parallel()
	origin := &rooms{members: map[*websocket.Conn]string{}}
	site := httptest.NewServer(origin)
	t.Cleanup(site.Close)
	r := newRig(t, "trusted_proxies: [127.0.0.1/32]\n"+manualsSignalling(t)).withoutLog().asProxy()
	r.adjust(func(c *config.Config) { c.Gate.Upstream = site.URL }).start()
	stormers := []*stormer{
		{from: "203.0.113.1", message: signal{Type: "join"}}, {from: "192.0.2.1", message: signal{Type: "join"}},
		{from: "2001:db8::1", message: signal{Type: "offer", SDP: "v=0\r\ns=canary\r\na=candidate:canary"}},
	}
	for _, s := range stormers {
		s.idle, s.refusals = r.joinRoom(s.from, "/rooms/idle"), map[string]int{}
	}
	// storm goes on for so many seconds, or until all are banned.
	storm := func(seconds int) {
		for banned := 0; seconds > 0 && banned < len(stormers); seconds-- {
			for _, s := range stormers {
				s.send(r, 25)
			}
			r.settleMessages()
			r.advance(time.Second)
			banned = 0
			for _, s := range stormers {
				step := r.hardest(s.from)
				if s.steps = slices.Compact(append(s.steps, step)); step == schemas.Ban {
					banned++
				}
			}
		}
	}
	storm(5)
	caller, channel, echoes := r.placeCall()
	storm(15)
	r.until("the call is up", func() bool { return echoes.Load() == 1 })
	storm(160)

	for _, s := range stormers {
		if steps := slices.DeleteFunc(s.steps, func(a schemas.Action) bool { return a == schemas.Allow }); !slices.Equal(steps, []schemas.Action{schemas.Limit, schemas.Challenge, schemas.Ban}) {
			t.Fatalf("%s met %v, and the refusals %v", s.from, steps, s.refusals)
		}
		if _, _, err := s.idle.ReadMessage(); !websocket.IsCloseError(err, websocket.ClosePolicyViolation) || !strings.Contains(err.Error(), "banned") {
			t.Errorf("the idle socket of %s ended with %v", s.from, err)
		}
		if r.dialSocket(s.from, "/ws") != nil {
			t.Errorf("%s could connect again", s.from)
		}
	}
	if joins := origin.joins.Load(); stormers[0].refusals["rate_limited"] < 500 || stormers[2].refusals["malformed"] < 60 || joins > 100 || origin.offers.Load() != 1 {
		t.Errorf("the origin got %d joins and %d offers; refused were %v and %v", joins, origin.offers.Load(), stormers[0].refusals, stormers[2].refusals)
	}
	t.Logf("after %s the origin has had %d joins; refused were %v and %v", r.now().Format("04:05"), origin.joins.Load(), stormers[0].refusals, stormers[2].refusals)
	if decisions := r.decisions(); slices.ContainsFunc(decisions, func(d schemas.Decision) bool {
		return d.Subject.Kind != schemas.KindAddress || strings.Contains(d.Subject.String(), "198.51.100.")
	}) {
		t.Errorf("the decisions are %+v", decisions)
	}
	caller.describe(caller.CreateOffer(nil))
	check(t, channel.SendText("again"))
	r.until("the call is renegotiated", func() bool { return echoes.Load() == 2 && caller.SignalingState() == webrtc.SignalingStateStable })
	wantEqual(t, "the answers that passed", r.metric(`levee_gate_websocket_messages_total{outcome="allowed",type="answer"}`), 2)
	r.until("the closings are in the audit", func() bool {
		return slices.ContainsFunc(r.auditRows(), func(row schemas.AuditRecord) bool { return row.Rule == "websocket.banned" })
	})
	r.wantNoTraceOf("canary", "ice-ufrag", "typ host")
}

// wantNoTraceOf stops the daemon, and searches all that it has shown and stored.
func (r *rig) wantNoTraceOf(secrets ...string) {
	_, metrics := r.get("/metrics")
	shown, err := json.Marshal([]any{r.status(), r.decisions(), r.auditRows()})
	check(r.t, errors.Join(err, r.stop()))
	places := map[string]string{"the metrics": metrics, "the API": string(shown), "the log": r.logs.String()}
	check(r.t, filepath.WalkDir(r.path("data"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			places[path] = string(data)
		}
		return err
	}))
	for place, text := range places {
		for _, secret := range secrets {
			if strings.Contains(text, secret) {
				r.t.Errorf("%s holds %q", place, secret)
			}
		}
	}
}

func TestTheHooksWarnThatTheyReadNoWebSocket(t *testing.T) {
	t.Parallel()
	r := newRig(t, "gate: {listen: '127.0.0.1:0', websockets: {routes: /ws}}").start()
	wantText(t, r.warnings(), "gate.websockets does nothing")
}
