package features

import (
	"regexp"
	"testing"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/measure"
)

// Windows are saved as they lie in memory, so a field's name and a counter's number are part of the format.
func TestFixture(t *testing.T) {
	shape := regexp.MustCompile(`(?m)( \d+)+$`).ReplaceAllString(states.Layout(), "")
	saved := fixture.Fill[state]()
	fixture.Check(t, fixture.Sample{
		Name: "windows", Formats: []compat.Format{compat.Checkpoint}, Shape: shape,
		Write: func() ([]byte, any) {
			return fixture.Pack(t, map[string][]byte{"layout": []byte(states.Layout()), "state": states.Bytes([]state{saved})}), saved.view()
		},
		Read: func(data []byte) any {
			files, read := fixture.Unpack(t, data), make([]state, 1)
			fill, err := states.Reader(string(files["layout"]))
			fixture.Must(t, err)
			_, err = fill(files["state"], read)
			fixture.Must(t, err)
			return read[0].view()
		},
	})
}

// view has the counters by number, so that their list may grow.
func (s *state) view() any {
	counts := map[int]any{}
	for c, spans := range s.Counts {
		counts[c] = spans
	}
	return struct {
		*state
		Counts map[int]any
	}{s, counts}
}

func TestALaterReleasesCountersAreLeftOut(t *testing.T) {
	var later state
	later.Touched = 1<<measure.NumCounters | 1<<measure.Requests
	parts := [][]byte{nil, states.Bytes([]state{later})}
	fill, err := states.Reader(states.Layout())
	fixture.Must(t, err)
	senders := &NewShard(1, 64, new(Arena)).senders
	fixture.Must(t, senders.restore(savedTable{Chunks: 1}, func() (part []byte, _ error) { part, parts = parts[0], parts[1:]; return part, nil }, fill))
	if senders.at(0).Advance(1); senders.at(0).Touched != 1<<measure.Requests {
		t.Errorf("the counters in use are %b", senders.at(0).Touched)
	}
}
