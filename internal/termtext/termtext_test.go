package termtext

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		`/café 日本 \x22`:       `/café 日本 \x22`,
		"\x1b[2J\x07":         `\x1b[2J\x07`,
		"a\r\n\tb\x00\x7f":    `a\x0d\x0a\x09b\x00\x7f`,
		"\u009b31m":           `\u009b31m`,
		"\x9b\xff\ufffd":      `\x9b\xff` + "\ufffd",
		"\u202egpj\u2066":     `\u202egpj\u2066`,
		"\u2028\u200b":        `\u2028\u200b`,
		"hidden\U000e0041tag": `hidden\U000e0041tag`,
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
	if got := CleanLines("a\x1b\nb"); got != "a\\x1b\nb" {
		t.Errorf("CleanLines gave %q", got)
	}
}

func FuzzClean(f *testing.F) {
	f.Add("\x1b]0;x\x07\u009b\u202e\xff\x7f\U000e0041 é")
	inert := func(text string) bool {
		return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.C, unicode.Zl, unicode.Zp) })
	}
	f.Fuzz(func(t *testing.T, text string) {
		if clean := Clean(text); !inert(clean) || Clean(clean) != clean {
			t.Errorf("Clean gave %q", clean)
		}
		encoded, err := json.Marshal(text)
		if err != nil {
			t.Fatal(err)
		}
		var decoded string
		clean := CleanJSON(encoded)
		if err := json.Unmarshal(clean, &decoded); err != nil || !inert(string(clean)) || decoded != string([]rune(text)) {
			t.Errorf("CleanJSON gave %q, %v", clean, err)
		}
	})
}

func TestWrap(t *testing.T) {
	for text, want := range map[string]string{
		"one two six ten":          "> one two\n  six ten",
		"a /a/very/long/path b  c": "> a\n  /a/very/long/path\n  b c",
		"日本 日本":                    "> 日本\n  日本",
		"e\u0301e\u0301 abcd":      "> e\u0301e\u0301 abcd",
	} {
		if got := Wrap("> ", text, 9); got != want {
			t.Errorf("Wrap(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestClip(t *testing.T) {
	for text, want := range map[string]string{"12345678": "12345678", "123456789": "12345...", "日本語日本語": "日本..."} {
		if got := Clip(text, 8); got != want {
			t.Errorf("Clip(%q) = %q, want %q", text, got, want)
		}
	}
}
