package yamledit

import "testing"

func TestSetKeepsAllElse(t *testing.T) {
	for _, c := range []struct {
		before string
		path   []any
		after  string
	}{
		{"", []any{"a", "b", 0}, "a:\n  b:\n    - 7\n"},
		{"# only a comment", []any{"a"}, "# only a comment\na: 7\n"},
		{"é: {b: \"1\", c: 2}   # why\n", []any{"é", "b"}, "é: {b: 7, c: 2}   # why\n"},
		{"\ufeffa:\r\n    b: 1\r\n\r\n# on c\r\nc: 2\r\n", []any{"a", "d"}, "\ufeffa:\r\n    b: 1\r\n    d: 7\r\n\r\n# on c\r\nc: 2\r\n"},
		{"a:\n  b:\n  - x: 1\n    y: |\n      text\nc: 2\n", []any{"a", "b", 1}, "a:\n  b:\n  - x: 1\n    y: |\n      text\n  - 7\nc: 2\n"},
		{"a:\n  b:\n  - 1\nc: 2\n", []any{"a", "d"}, "a:\n  b:\n  - 1\n  d: 7\nc: 2\n"},
		{"a:\n  b: [\n    1,\n  ]\n", []any{"a", "d"}, "a:\n  b: [\n    1,\n  ]\n  d: 7\n"},
		{"a:   # soon\nc: 2\n", []any{"a", "b"}, "a:   # soon\n  b: 7\nc: 2\n"},
		{"a: [] # none\n", []any{"a", 0}, "a: # none\n  - 7\n"},
		{"a: ~\n", []any{"a", "b"}, "a:\n  b: 7\n"},
		{"a: {b: []}\n", []any{"a", "b", 0}, "a: {b: [7]}\n"},
		{"{\"a\": {\"b\": 1}}", []any{"a", "c", "d"}, "{\"a\": {c: {d: 7}, \"b\": 1}}"},
		{"a: [1, 2, 3]\n", []any{"a", 1}, "a: [1, 7, 3]\n"},
		{"x: &d {m: 1}\na: *d\n", []any{"a", "t"}, "x: &d {m: 1}\na: {<<: *d, t: 7}\n"},
		{"x: &d {m: 1}\na: *d\n", []any{"a", "5%, %s"}, "x: &d {m: 1}\na: {<<: *d, '5%, %s': 7}\n"},
		{"---\na: 1\n...\n", []any{"b"}, "---\na: 1\nb: 7\n...\n"},
	} {
		d, err := New([]byte(c.before))
		if err == nil {
			err = d.Set(7, c.path...)
		}
		if err != nil || string(d.Bytes()) != c.after {
			t.Errorf("%q at %v:\n got %q, %v\nwant %q", c.before, c.path, d.Bytes(), err, c.after)
		}
	}
}
