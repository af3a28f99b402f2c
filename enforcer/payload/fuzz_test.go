package payload_test

import (
	"encoding/json"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pion/ice/v4"
	"github.com/pion/sdp/v3"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/enforcer/payload"
)

// captured gives a message that Chromium sent from testdata/call.html.
func captured(tb testing.TB, kind string) []byte {
	return must(os.ReadFile("testdata/chromium-" + kind + ".json"))(tb)
}

func sdpIn(tb testing.TB, message []byte) string {
	var description struct{ SDP string }
	succeed(tb, json.Unmarshal(message, &description))
	return description.SDP
}

var fixedWords = regexp.MustCompile(`^(pass|(mend|drop|refuse) ((json|sdp|candidate)_[a-z_]{4,13}|schema: s|rule(_error|_cost)?: r))$`)

// onward gives what the origin would get, which must itself pass as it is.
func onward(t *testing.T, c *payload.Checker, message []byte) []byte {
	verdict, instead := outcome(t, c, enforcer.Message{Data: message})
	switch {
	case !fixedWords.MatchString(verdict):
		t.Fatalf("the error is not in fixed words: %s", verdict)
	case verdict == "pass":
		return message
	case instead != "":
		expect(t, c, instead, "pass")
		return []byte(instead)
	}
	return nil
}

func FuzzMessage(f *testing.F) {
	for message := range jsonCases {
		f.Add([]byte(message[:min(len(message), 1000)]))
	}
	bad := quote(candidateAt("::1", "5000"))
	f.Add(captured(f, "offer"))
	f.Add(captured(f, "candidate"))
	f.Add([]byte(`{"a":[{"candidate":` + bad + `},{"candidate":""}],"sdp":` + quote(`{"candidates":[`+bad+`]}`) + `}`))
	c := checker(f, payload.Options{
		Schemas: schemaOf(`{"properties":{"n":{"multipleOf":0.5,"minimum":0},"a":{"uniqueItems":true}}}`).Schemas,
		Rules:   ruleOf(`type(message) != map || !has(message.n) || message.n in [1, 2.5]`).Rules,
	})
	f.Fuzz(func(t *testing.T, message []byte) {
		passed := onward(t, c, message)
		if word := strings.ToLower(string(passed)); passed != nil && word != "ping" && word != "pong" && (!json.Valid(passed) || !utf8.Valid(passed)) {
			t.Fatalf("%q passed, and is not JSON", passed)
		}
	})
}

// judgeAsPion fails if a peer would read a candidate as one that the defaults forbid.
func judgeAsPion(t *testing.T, text string) {
	candidate, err := ice.UnmarshalCandidate(text)
	if err != nil {
		return
	}
	addr, _ := netip.ParseAddr(candidate.Address())
	if !addr.IsGlobalUnicast() && !strings.HasSuffix(strings.ToLower(candidate.Address()), ".local") {
		t.Fatalf("the address of %q passed", text)
	}
	if port := candidate.Port(); port < 1024 && port != 443 && port != 9 && port != 0 {
		t.Fatalf("the port of %q passed", text)
	}
}

func FuzzDescription(f *testing.F) {
	f.Add(sdpIn(f, captured(f, "offer")))
	f.Add(sdpIn(f, captured(f, "answer")))
	f.Add(call + "a=" + candidateAt("127.0.0.1", "5000") + "\r\na=" + candidateAt("10.0.0.1", "22") + "\r\n")
	c := checker(f, payload.Options{SDP: payload.SDP{Codecs: []string{"opus", "VP8"}}})
	f.Fuzz(func(t *testing.T, text string) {
		passed := onward(t, c, []byte(offerOf(text)))
		var parsed sdp.SessionDescription
		if passed == nil || parsed.UnmarshalString(sdpIn(t, passed)) != nil {
			return
		}
		for _, media := range parsed.MediaDescriptions {
			if to := media.ConnectionInformation; to != nil && to.Address != nil && strings.HasPrefix(to.Address.Address, "127.") {
				t.Fatalf("%s passed", to)
			}
			for _, attribute := range media.Attributes {
				if attribute.IsICECandidate() {
					judgeAsPion(t, attribute.Value)
				}
			}
		}
	})
}

func FuzzCandidate(f *testing.F) {
	for text := range candidateCases {
		f.Add(text)
	}
	c := checker(f, payload.Options{})
	f.Fuzz(func(t *testing.T, text string) {
		var message struct{ Candidate string }
		if passed := onward(t, c, []byte(`{"candidate":`+quote(text)+`}`)); passed != nil {
			succeed(t, json.Unmarshal(passed, &message))
			judgeAsPion(t, message.Candidate)
		}
	})
}

// BenchmarkCheck has encoding/json beside the checks, as what an origin spends on the same message.
func BenchmarkCheck(b *testing.B) {
	defaults := checker(b, payload.Options{})
	content := checker(b, payload.Options{Schemas: schemaOf(`{"required":["type"]}`).Schemas, Rules: ruleOf(`message.type.size() < 20`).Rules})
	costly, list := checker(b, ruleOf(`message.all(a, message.all(b, a == b))`)), []byte("["+strings.Repeat("0,", 10_000)+"0]")
	run := func(name string, wantsError bool, work func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := work(); (err != nil) != wantsError {
					b.Fatal(err)
				}
			}
		})
	}
	for _, kind := range []string{"candidate", "offer"} {
		m := enforcer.Message{Data: captured(b, kind)}
		run(kind+"/defaults", false, func() error { return defaults.CheckMessage(m) })
		run(kind+"/schema-and-rule", false, func() error { return content.CheckMessage(m) })
		run(kind+"/encoding-json", false, func() error { return json.Unmarshal(m.Data, new(any)) })
	}
	run("out-of-cost", true, func() error { return costly.CheckMessage(enforcer.Message{Data: list}) })
}
