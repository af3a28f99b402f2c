package schemas

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"unicode"
)

func FuzzSubject(f *testing.F) {
	for _, seed := range []string{" 203.0.113.7:80", "[2001:db8::1%a]", "::ffff:10.1.2.3/104", "::ffff:0:0/90", "203.0.0.0/16", "HOST:Example.com", "user: a:b", "ban", "00112233445566778899aabbccddeeff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		keepsItsText[Subject](t, text)
		keepsItsText[MaskedNetwork](t, text)
		keepsItsText[Digest](t, text)
		keepsItsText[Action](t, text)
		if s, err := ParseSubject(text); err == nil && (s.Prefix.IsValid() == (s.ID != "") || s.Prefix != s.Prefix.Masked()) {
			t.Errorf("got %#v", s)
		}
	})
}

func keepsItsText[T comparable, P interface {
	*T
	fmt.Stringer
	UnmarshalText([]byte) error
}](t *testing.T, text string) {
	var read, again T
	if P(&read).UnmarshalText([]byte(text)) != nil {
		return
	}
	if err := P(&again).UnmarshalText([]byte(P(&read).String())); err != nil || again != read {
		t.Errorf("%#v comes back as %#v, %v", read, again, err)
	}
}

func FuzzEvent(f *testing.F) {
	f.Add(new(fullEvent()).AppendJSON(nil))
	f.Add([]byte(`{"time":"2026-03-14T09:26:53.5+01:00","ip":"::ffff:192.0.2.1","duration_ms":1e-4,"path":"\u001b\u202e\ud83d","proxy":"fe80::1%a"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var read, again Event
		if json.Unmarshal(data, &read) != nil {
			return
		}
		written := read.AppendJSON(nil)
		if err := json.Unmarshal(written, &again); err != nil || bytes.ContainsFunc(written, unicode.IsControl) {
			t.Fatalf("wrote %q: %v", written, err)
		}
		// A float64 of milliseconds has every nanosecond for 26 days only.
		if max(read.Duration, read.UpstreamDuration) < 1<<51 && again != read || read.Authenticated {
			t.Errorf("%+v comes back as %+v", read, again)
		}
	})
}
