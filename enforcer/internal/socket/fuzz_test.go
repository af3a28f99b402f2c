package socket

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

// FuzzDialect wants the gate to read the type that an origin with encoding/json would.
func FuzzDialect(f *testing.F) {
	for _, seed := range []string{`{"type":"join"}`, `{"Type":1,"a":[{}],"type\u0000":2}`, `42/room,17["join",{}]`, `451-["file",{"num":0}]`, `40{"a":1}`, "2probe"} {
		f.Add([]byte(seed), false)
	}
	plain, socketIO := Dialect{Path: []string{"type"}}, Dialect{SocketIO: true}
	f.Fuzz(func(t *testing.T, message []byte, isBinary bool) {
		var object struct{ Type string }
		if r, err := plain.Read(message, isBinary); err == nil && json.Unmarshal(message, &object) == nil && object.Type != "" && r.Type != strings.TrimSpace(object.Type) {
			t.Errorf("the gate reads %q, and the origin %q", r.Type, object.Type)
		}
		r, err := socketIO.Read(message, isBinary)
		if err != nil {
			return
		}
		var event []any
		if bytes.HasPrefix(message, []byte("42")) && json.Unmarshal(r.Body, &event) == nil && len(event) > 0 {
			if name, ok := event[0].(string); ok && r.Type != strings.TrimSpace(name) {
				t.Errorf("the gate reads the event %q, and the origin %q", r.Type, name)
			}
		}
		answer := socketIO.Error(&r, []byte(`{"a":1,"b":2}`))
		if back, err := socketIO.Read(answer, false); err != nil || back.Type != ErrorType || r.attachments > maxAttachments {
			t.Errorf("the answer %q is read as %+v, %v", answer, back, err)
		}
	})
}
