package yamledit

import (
	"strconv"
	"strings"
	"testing"
)

// FuzzSet wants no panic. Rare forms may come out wrong, which callers find by reading the result, but no comment line is lost.
func FuzzSet(f *testing.F) {
	f.Add("\ufeffa:\r\n  b: 1 # why\r\n# on c\r\nc: [x, {}]\r\n", "a.b")
	f.Add("x: &d {m: 1}\na: *d\n", "a.t")
	f.Add("---\na:\n  b:\n  - x: |\n      text\n  - ~\nc:\n...", "a.b.2")
	f.Add("a: []\nb: {c: }", "a.0.d")
	f.Fuzz(func(t *testing.T, text, dotted string) {
		d, err := New([]byte(text))
		if err != nil {
			return
		}
		if string(d.Bytes()) != text {
			t.Fatalf("without an edit it is %q", d.Bytes())
		}
		var path []any
		for _, step := range strings.SplitN(dotted, ".", 6) {
			if index, err := strconv.ParseUint(step, 10, 8); err == nil {
				path = append(path, int(index))
			} else {
				path = append(path, step)
			}
		}
		if d.Set(7, path...) != nil {
			return
		}
		edited := string(d.Bytes())
		for line := range strings.Lines(text) {
			if strings.HasPrefix(line, "#") && !strings.Contains(edited, line) {
				t.Errorf("%q lacks %q", edited, line)
			}
		}
		if !strings.Contains(edited, "7") {
			t.Errorf("%q lacks the value", edited)
		}
	})
}
