package audit

import (
	"encoding/json"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/levee/levee/schemas"
)

func TestRecordKeepsWhatAReviewerNeeds(t *testing.T) {
	keys, start := keysOf(t, newKey), time.Unix(1e9, 1).UTC()
	d := schemas.Decision{
		ID: "d1", Site: "shop", Subject: schemas.AddressSubject(netip.MustParseAddr("203.0.113.7")), Action: schemas.Ban,
		Start: start, Expires: start.Add(time.Hour), Observed: true, Strike: 2, Guard: "shared",
		Evidence: schemas.Evidence{
			Detector: "flood", Rule: "flood.repeat", Score: 0.5, Summary: "Sent 900 requests.", Campaign: "c1", Members: 3,
			Reasons: []schemas.Reason{{Feature: "rate", Seen: 9, Normal: 1, Weight: 1}}, Routes: []string{"/a/*"},
			AgentFamily: "curl", Statuses: schemas.StatusMix{Success: 1},
			Request: schemas.Request{TraceID: "t1", MessageType: "join", LatencyMS: 2, User: "requests", Device: "requests"},
		},
	}
	want := schemas.AuditRecord{
		ID: "d1", Kind: schemas.AuditRefusal, Time: start, Site: "shop", TraceID: "t1", SubjectKind: schemas.KindAddress,
		Network: schemas.MaskedNetwork{Family: 4, Lead: [6]byte{203}}, KeyID: keys.ID(), SubjectHash: keys.Digests(d.Subject)[0],
		UserHash:   keys.Digests(schemas.Subject{Kind: schemas.KindUser, ID: "requests"})[0],
		DeviceHash: keys.Digests(schemas.Subject{Kind: schemas.KindDevice, ID: "requests"})[0],
		Campaign:   "c1", Members: 3, Action: schemas.Ban, Expires: d.Expires, Observed: true, Strike: 2, Guard: "shared",
		Detector: "flood", Rule: "flood.repeat", Score: 0.5, Summary: d.Summary, Reasons: d.Reasons, Routes: d.Routes,
		AgentFamily: "curl", Statuses: d.Statuses, MessageType: "join", LatencyMS: 2,
	}
	if got := keys.Record(schemas.AuditRefusal, &d); !reflect.DeepEqual(got, want) || got.UserHash == got.DeviceHash {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestRecordOfEachSubject(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.0/8": "10.0.0.0/16 ", "198.51.100.0/24": "198.51.0.0/16 ", "2001:db8:1:2::3": "2001:db8:1::/48 ",
		"2001:db8::/32": "2001:db8::/48 ", "user:alice": " ", "campaign:c7": " c7",
	} {
		subject, err := schemas.ParseSubject(text)
		record := keysOf(t, newKey).Record(schemas.AuditDecision, &schemas.Decision{Subject: subject})
		got := record.Network.String() + " " + record.Campaign + record.UserHash.String() + record.DeviceHash.String()
		if err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestOperatorsReasonsAreMasked(t *testing.T) {
	const harmless = "Why? Ticket #12, 25/Dec/2030:10:00:00, 10:30:00, 2030-12-25, v1.2.3, std::vector, /users/@me"
	for _, test := range []struct{ id, summary, want string }{
		{"", harmless, harmless},
		{"", "from 203.0.113.7:443, (198.51.100.9).", "from [address]:443, ([address])."},
		{"", "203[.]0[.]113[.]7 is ip-203-0-113-7.example", "[address] is ip-[address].example"},
		{"", "[2001:db8::1]:443 ::ffff:203.0.113.7 2001:db8:1:2:3:4:5:6", "[[address]]:443 [address] [address]"},
		{"", "asked by <o'hara+x@example.com>.", "asked by <[e-mail]>."},
		{"", "see https://u:pw@example.com/a?t=1 and /b#t=2", "see https://[e-mail]/a?[query] and /b[fragment]"},
		{"", "a\x1b[2J\nb 203.0.\u200b113.7", "a[2J b [address]"},
		{"Bob (x)", "bob (X) again", "[subject] again"},
		{"e", "e sent these", "[subject] sent these"},
		{"7", "user 7 at 203.0.113.7", "user [subject] at [address]"},
		{"b\xffb", "it is b\xffb", "it is [subject]"},
		{"", strings.Repeat("x", 490) + " 203.0.113.7 and on", strings.Repeat("x", 490) + " [addre…"},
		{"", "?" + strings.Repeat("x", 4082) + " 203.0.113.77 and on", "?[query] …"},
	} {
		d := schemas.Decision{Subject: schemas.Subject{Kind: schemas.KindUser, ID: test.id}, Author: "ops@example.com from 10.1.2.3"}
		d.Summary = test.summary
		got := keysOf(t, newKey).Record(schemas.AuditDecision, &d)
		if got.Summary != test.want || got.Author != "ops@example.com from [address]" {
			t.Errorf("%.80q: got %q by %q, want %q", test.summary, got.Summary, got.Author, test.want)
		}
	}
}

func TestClientChosenTextIsKeptOnlyInShape(t *testing.T) {
	for text, want := range map[string][2]bool{
		"ice-candidate": {true, true},
		"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01": {true, false},
		"123e4567-e89b-12d3-a456-426614174000":                    {true, false},
		"Root=1-5759e988-bd862e3fe1be46a994272793":                {true, false},

		"203.0.113.7": {}, "ip-203-0-113-7": {}, "2001:db8::1": {}, "a@example.com": {}, "Bearer abc": {},
		"eyJh.eyJz.c2ln": {}, "for-Alice": {}, "join\n": {}, strings.Repeat("a", 65): {},
	} {
		var d schemas.Decision
		d.Request = schemas.Request{TraceID: text, MessageType: text, User: "alice"}
		record := keysOf(t, newKey).Record(schemas.AuditDecision, &d)
		for i, got := range []string{record.TraceID, record.MessageType} {
			if (got == text) != want[i] || strings.HasPrefix(got, "hash:") == want[i] {
				t.Errorf("%q became %q; want it kept: %t", text, got, want[i])
			}
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add("ban ", "bob", math.NaN())
	f.Add(strings.Repeat("é", 3000), "\xff(", math.Inf(-1))
	keys := keysOf(f, newKey)
	f.Fuzz(func(t *testing.T, text, id string, number float64) {
		d := schemas.Decision{Subject: schemas.Subject{Kind: schemas.KindUser, ID: id}, Author: text}
		d.Summary, d.Score, d.Reasons = text+" 203.0.113.77 "+text, number, []schemas.Reason{{Seen: number}}
		record := keys.Record(schemas.AuditPardon, &d)
		if _, err := json.Marshal(record); err != nil {
			t.Error(err)
		}
		got := record.Summary
		if len(got) > maxSummaryBytes || len(record.Author) > maxNameBytes || !utf8.ValidString(got) ||
			strings.ContainsFunc(got, unicode.IsControl) || strings.Contains(got, "203.0.113.77") {
			t.Errorf("got %q by %q", got, record.Author)
		}
	})
}
