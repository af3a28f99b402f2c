package gateconfig

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

func TestThePayloadPagesExampleWorks(t *testing.T) {
	page, err := os.ReadFile("../../docs/payloads.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	rehearse, err := MessageRehearsal(parse(t, example))
	if err != nil {
		t.Fatal(err)
	}
	const candidate = `{"candidate":"candidate:1 1 udp 1 %s typ host"}`
	for message, want := range map[string]string{
		`{"type":"join","room":"acme/1"}`:        "<nil>",
		`{"type":"Join","room":"other/1"}`:       "rule: own-rooms",
		`{"type":"join"}`:                        "schema: join-shape",
		`{"type":"chat","candidate":"Jane Doe"}`: "<nil>",
		`{"type":"offer","sdp":{"type":"offer","sdp":"v=0\no=- 1 2 IN IP4 0.0.0.0\ns=-\nt=0 0\nm=audio 0 RTP/AVP 96\n"}}`: "<nil>",
		`{"type":"offer","sdp":{"type":"offer","sdp":"v=0\no=- 1 2 IN IP4 0.0.0.0\ns=-\nt=0 0\nm=video 0 RTP/AVP 96\n"}}`: "rule: video-is-paid",
		`{"type":["join"]}`:                       "ambiguous_type",
		fmt.Sprintf(candidate, "10.20.0.1 10000"): "<nil>",
		fmt.Sprintf(candidate, "10.21.0.1 10000"): "candidate_address",
		fmt.Sprintf(candidate, "10.20.0.1 9999"):  "candidate_port",
		`{"type":"offer","sdp":"v=0\no=- 1 2 IN IP4 0.0.0.0\ns=-\nt=0 0\nm=video 0 RTP/AVP 96\n"}`: "rule: video-is-paid",
	} {
		if _, err := rehearse(&schemas.Event{Tenant: "acme"}, []byte(message)); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v, want %s", message, err, want)
		}
	}
}

func TestTheManualsSocketIOExampleWorks(t *testing.T) {
	page, err := os.ReadFile("../../docs/websockets.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "## Socket.IO\n\n```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	rehearse, err := MessageRehearsal(parse(t, example))
	if err != nil {
		t.Fatal(err)
	}
	if kind, err := rehearse(&schemas.Event{}, []byte(`42["chat","hello"]`)); kind != "chat" || err != nil {
		t.Errorf("got %q and %v", kind, err)
	}
}

func TestARehearsalKnowsTheTypesOfBreakers(t *testing.T) {
	rehearse, err := MessageRehearsal(parse(t, "gate: {websockets: {routes: [/ws]}, breakers: [{name: invites, message_types: [invite]}]}"))
	if err != nil {
		t.Fatal(err)
	}
	if kind, err := rehearse(&schemas.Event{}, []byte(`{"type":"invite"}`)); kind != "invite" || err != nil {
		t.Errorf("got %q and %v", kind, err)
	}
}

// echoingSocket gives a function that sends a message on one socket through the gate, and returns the answer.
func echoingSocket(t *testing.T, gate *enforcer.Gate) func(string) string {
	server := httptest.NewServer(gate.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer conn.Close()
		for kind, data, err := conn.ReadMessage(); err == nil; kind, data, err = conn.ReadMessage() {
			_ = conn.WriteMessage(kind, data)
		}
	})))
	t.Cleanup(server.Close)
	conn, response, err := new(websocket.Dialer).Dial("ws"+strings.TrimPrefix(server.URL, "http")+"/signal", http.Header{"X-Forwarded-For": {"203.0.113.7"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = response.Body.Close(), conn.Close() })
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	return func(message string) string {
		_ = conn.WriteMessage(websocket.TextMessage, []byte(message))
		_, answer, err := conn.ReadMessage()
		if err != nil {
			t.Fatal(err)
		}
		return string(answer)
	}
}

func TestAnOpenSocketMeetsReloadedChecks(t *testing.T) {
	dir := t.TempDir()
	load := func(rule, schema string) *config.Config {
		if err := os.WriteFile(filepath.Join(dir, "schema.json"), []byte(schema), 0o600); err != nil {
			t.Fatal(err)
		}
		settings, err := config.Parse(filepath.Join(dir, "levee.yaml"), fmt.Appendf(nil, `
enforce: ban
trusted_proxies: 127.0.0.1
gate: {websockets: {routes: /signal, checks: {schemas: {name: shape, file: schema.json}, rules: {name: seats, require: %q}}}}`, rule))
		if err != nil {
			t.Fatal(err)
		}
		return &settings
	}
	gate := newGate(t, load("message.n < 5", "\ufeff{}\r\n"), enforcer.Options{})
	ask := echoingSocket(t, gate)
	want := func(message, part string) {
		t.Helper()
		if got := ask(message); !strings.Contains(got, part) || got != message && strings.Contains(got, "private") {
			t.Errorf("%s was answered with %s, which should hold %s and none of the message", message, got, part)
		}
	}
	want(`{"n":7,"private":1}`, "seats")
	good := load("message.n < 9", `{"maxProperties":1}`)
	if err := Reload(gate, good, Host{}); err != nil {
		t.Fatal(err)
	}
	for place, bad := range map[string]*config.Config{"rules[0].require": load("message.n <", "{}"), "schemas[0]": load("false", "{")} {
		if err := Reload(gate, bad, Host{}); err == nil || !strings.Contains(err.Error(), place) {
			t.Errorf("got %v, want a mistake in %s", err, place)
		}
		want(`{"n":7}`, `{"n":7}`)
		want(`{"n":7,"private":1}`, "shape")
	}
	// A new version of the policy applies the same settings again, whatever has become of the file.
	if err := Reload(gate, good, Host{}); err != nil {
		t.Error(err)
	}
}
