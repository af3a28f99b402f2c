package payload_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/enforcer/payload"
)

func objectOf(keys int) string {
	members := make([]string, keys)
	for i := range members {
		members[i] = fmt.Sprintf(`"k%d":0`, i)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

var jsonCases = map[string]string{
	nested(10):                       "pass",
	nested(11):                       "refuse json_depth",
	`{"a":` + nested(10) + `}`:       "refuse json_depth",
	strings.Repeat("[", 100_000):     "refuse json_depth",
	objectOf(50):                     "pass",
	objectOf(51):                     "refuse json_keys",
	`{"k0":` + objectOf(50) + `}`:    "pass",
	`{"a":{"b":1},"b":{"a":1}}`:      "pass",
	`{"a":{"b":1},"a":2}`:            "refuse json_duplicate_key",
	`{"type":1,"\u0074ype":2}`:       "refuse json_duplicate_key",
	`{"type":1,"TYPE":2}`:            "refuse json_duplicate_key",
	`{"sdp":"","ſdp":""}`:            "refuse json_duplicate_key",
	`{"é":"😀 \ud83d\ude00","e":1}`:   "pass",
	"{\"a\":\"\xff\"}":               "refuse json_encoding",
	"{\"\xc0\xaf\":1}":               "refuse json_encoding",
	`{"a":"\ud83d"}`:                 "refuse json_syntax",
	" {} \r\n":                       "pass",
	`{"sdp\u0000":""}`:               "refuse json_encoding",
	`{}{}`:                           "refuse json_trailing",
	`{} x`:                           "refuse json_trailing",
	"{}\x00":                         "refuse json_trailing",
	"\ufeff{}":                       "refuse json_syntax",
	``:                               "refuse json_syntax",
	`{"a":1,}`:                       "refuse json_syntax",
	`{"a"}`:                          "refuse json_syntax",
	`{"a":[1}`:                       "refuse json_syntax",
	`{"a":NaN}`:                      "refuse json_syntax",
	`{"a":1`:                         "refuse json_syntax",
	`{` + nested(20) + `:1}`:         "refuse json_syntax",
	`"ping"`:                         "pass",
	`{"text":"` + nested(20) + `{"}`: "pass",
}

func TestJSONLimits(t *testing.T) {
	c := checker(t, payload.Options{})
	for message, want := range jsonCases {
		expect(t, c, message, want)
	}
	c = checker(t, payload.Options{MaxDepth: 2, MaxKeys: 60})
	expect(t, c, nested(3), "refuse json_depth")
	expect(t, c, objectOf(60), "pass")
}

func TestWhatIsNotJSONPassesOnlyIfNamed(t *testing.T) {
	strict, lenient := checker(t, payload.Options{}), checker(t, payload.Options{PassTexts: []string{"hb"}, PassBinary: true})
	expect(t, strict, "PING", "pass")
	expect(t, strict, "hb", "refuse json_syntax")
	expect(t, lenient, "hb", "pass")
	expect(t, lenient, "hb2", "refuse json_syntax")
	for data, want := range map[string][2]string{
		"\x08\x01":              {"refuse json_syntax", "pass"},
		"\n{\x12\x03abc":        {"refuse json_syntax", "pass"},
		"1\x00":                 {"refuse json_trailing", "pass"},
		nested(11):              {"refuse json_depth", "refuse json_depth"},
		"\n\t{\"sdp\":\"v=0\"}": {"refuse sdp_syntax", "refuse sdp_syntax"},
		`{"sdp":"v=0"}x`:        {"refuse json_trailing", "refuse json_trailing"},
		"{\"a\":\"\xff\"}":      {"refuse json_encoding", "refuse json_encoding"},
	} {
		for i, c := range []*payload.Checker{strict, lenient} {
			if got, _ := outcome(t, c, enforcer.Message{Binary: true, Data: []byte(data)}); got != want[i] {
				t.Errorf("the binary %q, with PassBinary %v: got %q, want %q", data, i == 1, got, want[i])
			}
		}
	}
}
