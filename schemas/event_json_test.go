package schemas

import (
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func fullEvent() Event {
	return Event{
		Time: time.Date(2026, 3, 14, 9, 26, 53, 7, time.UTC), Site: "example.com",
		Client: netip.MustParseAddr("2001:db8::7"), Proxy: netip.MustParseAddr("198.51.100.10"), ClientUnverified: true,
		User: "u", Device: "d", Tenant: "t", Tier: "gold", MessageType: "offer",
		Method: "GET", Path: `/"\`, Query: "a=<b>", Referer: "r", Status: 429, Refused: true, RequestBytes: 1, ResponseBytes: 2,
		Duration: 1234567891, HasDuration: true, UpstreamStatus: 502, UpstreamDuration: 1000,
		Agent: "é😀\x1b\u009b\u202e\n", TLSFingerprint: "t13d", TraceID: "id",
		Gate: GateOverQuota, Pass: "p1", Decision: "d1", Deliberate: true, Note: true, ExcessSYNs: 9, WholeNetwork: true,
		Notice: Notice{Rule: "breaker.opened", Summary: "It failed."},
	}
}

func TestEventJSONRoundTrip(t *testing.T) {
	full := fullEvent()
	for field, value := range reflect.ValueOf(full).Fields() {
		if value.IsZero() && field.Name != "ClientName" && field.Name != "Authenticated" {
			t.Errorf("Event.%s is new: give it a key, and a value in fullEvent", field.Name)
		}
	}
	for _, want := range []Event{full, {Time: full.Time, ClientName: "a.example.com", HasDuration: true}} {
		data, err := json.Marshal(want)
		var got Event
		if err = errors.Join(err, json.Unmarshal(data, &got)); err != nil || got != want {
			t.Errorf("%s gave %#v, %v", data, got, err)
		}
	}
}

func TestEventJSONText(t *testing.T) {
	e := Event{Time: time.Unix(1773480413, 0).In(time.FixedZone("", 3600)), Client: netip.MustParseAddr("192.0.2.10"), Authenticated: true}
	const want = `{"levee":1,"time":"2026-03-14T09:26:53Z","ip":"192.0.2.10","method":"","path":"","status":0,"bytes":0}`
	if got := string(e.AppendJSON(nil)); got != want {
		t.Errorf("got %s", got)
	}
	e = fullEvent()
	if got := string(e.AppendJSON(nil)); strings.ContainsAny(got, "\x1b\u009b\u202e\n") {
		t.Errorf("%q is unsafe for a terminal", got)
	}
}

func TestEventJSONRefusals(t *testing.T) {
	var e Event
	if err := json.Unmarshal([]byte(`{"time":5,"levee":2}`), &e); !errors.Is(err, ErrEventVersion) {
		t.Errorf("got %v", err)
	}
	if err := json.Unmarshal([]byte(`{"levee":1,"user":"u","authenticated":true}`), &e); err != nil || e.Authenticated {
		t.Errorf("got %+v, %v", e, err)
	}
}

func TestEventSchemaIsInStep(t *testing.T) {
	var schema struct {
		Properties map[string]struct {
			Type, Description string
			Const             int
		}
	}
	var written map[string]any
	e := fullEvent()
	data, err := os.ReadFile("event.schema.json")
	if err = errors.Join(err, json.Unmarshal(data, &schema), json.Unmarshal(e.AppendJSON(nil), &written)); err != nil {
		t.Fatal(err)
	}
	if got, want := slices.Sorted(maps.Keys(schema.Properties)), slices.Sorted(maps.Keys(written)); !slices.Equal(got, want) {
		t.Fatalf("the schema has %v, the event has %v", got, want)
	}
	for key, property := range schema.Properties {
		kind := "string"
		switch value := written[key].(type) {
		case bool:
			kind = "boolean"
		case float64:
			if kind = "number"; value == float64(int64(value)) {
				kind = "integer"
			}
		}
		if property.Type != kind || property.Description == "" {
			t.Errorf("%s is %+v, want a described %s", key, property, kind)
		}
	}
	if schema.Properties["levee"].Const != EventVersion {
		t.Error("the schema has another version")
	}
}
