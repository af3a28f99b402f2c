package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/loosegob"
	"github.com/levee/levee/internal/rollup"
)

func TestPackedListsFixture(t *testing.T) {
	full := func() Report {
		return Report{Census: new(fixture.Fill[Census]()), Handover: new(fixture.Fill[Handover]()), Sheet: new(fixture.Fill[rollup.Sheet]())}
	}
	lists := func(r Report) any {
		return []any{r.Census.Sightings, r.Handover.Summary, r.Handover.Examples, r.Sheet.Cells, r.Sheet.Hits, r.Sheet.Allowed, r.Sheet.Vectors}
	}
	read := func(data []byte) any {
		r := withPackedLists(data)
		fixture.Must(t, r.unpack())
		return lists(r)
	}
	data := fixture.Check(t, fixture.Sample{
		Name: "packed-lists", Formats: []compat.Format{compat.Fleet}, Read: read,
		Write: func() ([]byte, any) { return new(full()).pack(nil), lists(full()) },
	})
	fixture.Holds(t, "lists with more at their end", read(append(data, "added"...)), lists(full()))
}

func TestALaterReleasesCountersAndFeaturesArePassedOver(t *testing.T) {
	var later packer
	packCounts(&later, []uint32{1, 0, 300})
	later.vector([]float32{2, 0, 4})
	later.point([]float64{5, 0, 6})
	later.hash(new(uint64(7)))
	p := packer{data: later.data, reading: true}
	counts, vector, point, after := make([]uint32, 2), make([]float32, 2), make([]float64, 2), uint64(0)
	packCounts(&p, counts)
	p.vector(vector)
	p.point(point)
	if p.hash(&after); p.failed || fmt.Sprint(counts, vector, point, after) != "[1 0] [2 0] [5 0] 7" {
		t.Errorf("got %v", []any{counts, vector, point, after, p.failed})
	}
}

// The data folder's and the fleet's fixtures have checkpoints of real traffic. This one has the shape of all that they can hold.
func TestCheckpointFixture(t *testing.T) {
	settings := config.Default()
	type machine interface{ Save(io.Writer) error }
	files := map[string][]byte{}
	for name, m := range map[string]machine{"core": NewCore(&settings, Options{}), "share": NewShare(&settings, Options{}), "court": NewFleetCourt(&settings, Options{}, 2)} {
		var saved bytes.Buffer
		fixture.Must(t, m.Save(&saved))
		files[name] = saved.Bytes()
	}
	var types []any
	for _, saved := range loosegob.Types() {
		// A model on its own has another fixture, and only some tests save one.
		if !strings.HasSuffix(saved.String(), "savedFit") {
			types = append(types, saved)
		}
	}
	fixture.Check(t, fixture.Sample{
		Name: "checkpoint", Formats: []compat.Format{compat.Checkpoint}, Shape: fixture.Types(types...),
		Write: func() ([]byte, any) { return fixture.Pack(t, files), "" },
		Read: func(data []byte) any {
			files := fixture.Unpack(t, data)
			lost, coreErr := NewCore(&settings, Options{}).Load(bytes.NewReader(files["core"]))
			alsoLost, courtErr := NewFleetCourt(&settings, Options{}, 2).Load(bytes.NewReader(files["court"]))
			fixture.Must(t, errors.Join(coreErr, courtErr, NewShare(&settings, Options{}).Load(bytes.NewReader(files["share"]))))
			return lost + alsoLost
		},
	})
}
