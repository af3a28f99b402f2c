package jsonscan

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzAgainstStandardLibrary wants valid JSON accepted, and its strings read as encoding/json reads them.
func FuzzAgainstStandardLibrary(f *testing.F) {
	f.Add(`{"a":"x\\","b":[1,{"a":"y"}]}`, `{ "b" : {"a":"no"}, "a" : "\"\u00e9\ud83d\ude00\ud83d\/" }`)
	f.Add(`{"b":{},"a":"0123456789012345678901234567890123456789\""}`, `{"b":[],"a":""}`)
	f.Add(`{"c":1, "a":"x","b":{"a":2}}`, `{"c":1, "a" :"y","b":{"a":3},"a"`)
	var keys Keys
	keys.Add("a")
	f.Fuzz(func(t *testing.T, first, second string) {
		var s Scanner // It remembers the first text's keys.
		for _, text := range []string{first, second} {
			err := s.Scan(text, &keys)
			if err != nil && !errors.Is(err, ErrTooDeep) && json.Valid([]byte(text)) {
				t.Fatalf("%q: %v", text, err)
			}
			var fresh Scanner
			if want := fresh.Scan(text, &keys); !errors.Is(err, want) || !slices.Equal(s.Hits, fresh.Hits) {
				t.Fatalf("%q after %q: got %+v, %v; want %+v, %v", text, first, s.Hits, err, fresh.Hits, want)
			}
			var object map[string]any
			if err != nil || json.Unmarshal([]byte(text), &object) != nil || !utf8.ValidString(text) || strings.Contains(text, `\u0061`) {
				continue
			}
			if want, ok := object["a"].(string); ok {
				found := false
				for _, hit := range s.Hits {
					found = found || s.Text(hit.Raw) == want
				}
				if !found {
					t.Fatalf("%q: %q is not among %+v", text, want, s.Hits)
				}
			}
		}
	})
}
