package pipeline

import (
	"bytes"
	"testing"

	"github.com/levee/levee/internal/sim"
)

// FuzzCheckpoint begins behind the file's checksum. A core that has loaded must be able to save.
func FuzzCheckpoint(f *testing.F) {
	var saved bytes.Buffer
	if err := newTrial().feed(world(1, sim.Scanner).Hits()[:60]).Save(&saved); err != nil {
		f.Fatal(err)
	}
	f.Add(saved.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		core := NewCore(enforcing(), Options{})
		if _, err := core.Load(bytes.NewReader(data)); err == nil {
			checkpoint(t, core)
		}
	})
}
