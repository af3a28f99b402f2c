package socket

import (
	"strings"
	"testing"
)

func TestTypesAreReadAsAnyOriginMight(t *testing.T) {
	const opaque, ambiguous = "!opaque", "!ambiguous_type"
	for field, cases := range map[string]map[string]string{
		"type": {
			`{"type":"join"}`: "join", " {\r\n\"a\":{\"type\":\"x\"},\t\"type\" : \"join\"}\n": "join",
			`{"\u0074ype":"j\u006fin"}`: "join", `{"TYPE":" join "}`: "join", `{"type\u0000x":"join"}`: "join",
			`{"type":2.0}`: "2", `{"type":-0}`: "0", `{"type":null}`: "", `{"a":1e999}`: "", `"join"`: "", `ping`: "", ``: "",
			`{"type":"candidate","type":"join"}`: ambiguous, `{"type":"candidate","Typ\u0065":"join"}`: ambiguous,
			`{"type":null,"type":"join"}`: ambiguous, `{"type":["join"]}`: ambiguous, `{"type":"join\u0000"}`: ambiguous,
			`[{"type":"join"}]`: opaque, `{"type":"candidate"}{"type":"join"}`: opaque, `{"type":"join","a":NaN}`: opaque,
			"\ufeff" + `{"type":"join"}`: opaque, `{type:'join'}`: opaque, strings.Repeat("[", 100_000): opaque,
		},
		"kind":    {`{"kind":"a","\u212aind":"b"}`: ambiguous},
		"meta.op": {`{"meta":{"op":"join"}}`: "join", `{"meta":{},"meta":{"op":"join"}}`: ambiguous, `{"meta":1}`: ""},
		"3":       {`["1",null,"room:7","phx_join",{}]`: "phx_join", `[]`: "", `{"3":"phx_join"}`: "phx_join"},
		"socket.io": {
			`42["join",{}]`: "join", `42/rtc,17["join"]`: "join", `451-["join",{"_placeholder":true,"num":0}]`: "join",
			`40`: "connect", `40/rtc,{"token":"t"}`: "connect", `40/rtc`: "connect", `2`: "", `2probe`: "", `5`: "", `41`: "", `437["join"]`: "",
			`45257-["join"]`: opaque, `421-["join"]`: opaque, `42 7["join"]`: opaque, `4٢["join"]`: opaque, `42[["join"]]`: ambiguous, `{"type":"join"}`: opaque,
			"42/" + strings.Repeat("n", 300) + `,["join"]`: opaque,
		},
	} {
		d := Dialect{Path: strings.Split(field, "."), SocketIO: field == "socket.io"}
		for message, want := range cases {
			reading, err := d.Read([]byte(message), false)
			if err != nil {
				reading.Type = "!" + err.Error()
			}
			if reading.Type != want {
				t.Errorf("%s in %.60q is %q, want %q", field, message, reading.Type, want)
			}
		}
	}
}
