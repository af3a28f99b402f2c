package kafka

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
)

func TestFixture(t *testing.T) {
	file, state := filepath.Join(t.TempDir(), "ship.json"), fixture.Fill[tailState]()
	state.Version = compat.ShipPosition.Version()
	load := func(data []byte) (*tailState, error) {
		fixture.Must(t, os.WriteFile(file, data, 0o600))
		return loadState(file)
	}
	read := func(data []byte) any {
		state, err := load(data)
		fixture.Must(t, err)
		return state
	}
	data := fixture.Check(t, fixture.Sample{Name: "ship-position", Formats: []compat.Format{compat.ShipPosition}, Read: read, Write: func() ([]byte, any) {
		fixture.Must(t, state.save(file))
		return fixture.Files(t, filepath.Dir(file))["ship.json"], state
	}})
	fixture.Holds(t, "the next release's position", read(fixture.AddKeys(t, data, 0, 1, 2)), state)
	_, err := load(fixture.Newer(compat.ShipPosition))
	fixture.WantNewer(t, err, compat.ShipPosition)
}
