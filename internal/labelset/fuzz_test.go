package labelset

import (
	"errors"
	"strings"
	"testing"
	"unicode"

	"github.com/levee/levee/internal/csvtext"
	"github.com/levee/levee/schemas"
)

func FuzzLabels(f *testing.F) {
	f.Add([]byte("203.0.113.7,abusive,scan\nexample.com,honest\n# a\n10.0.0.0/8,suspect"))
	f.Add([]byte("Title\r\nLine;Client IP;label;note\r\n1-5;ann;ban;\"two\r\nlines\"\r\n7.0;;allow\r\n;user:b;benign"))
	f.Add([]byte("\xff\xfe:\x00:\x001\x00\t\x00b\x00a\x00n\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		set, truth := New(nil), new(Truth)
		setErr, truthErr := set.addLines(csvtext.Lines(data)), truth.addLines(csvtext.Lines(data))
		if err := errors.Join(setErr, truthErr); err != nil && strings.ContainsFunc(err.Error(), func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
			t.Errorf("unsafe for a terminal: %q", err)
		}
		if truthErr != nil {
			return
		}
		for _, s := range truth.spans {
			for _, line := range []int64{s.first, s.last} {
				if got := truth.Of(&schemas.Event{}, line); got.Label != s.client.Label || line < 1 {
					t.Errorf("line %d is %q, and its row says %q", line, got.Label, s.client.Label)
				}
			}
		}
		for subject, row := range truth.subjects {
			if label := row.client.Label; setErr == nil && label != Suspect && subject.Kind != schemas.KindCampaign && set.of(subject) != label {
				t.Errorf("%v is %q for tuning, and %q for evaluation", subject, set.of(subject), label)
			}
		}
	})
}
