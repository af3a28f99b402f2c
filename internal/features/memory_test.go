package features

import (
	"reflect"
	"testing"

	"github.com/levee/levee/internal/config"
)

func TestAnAddressFitsTheMemoryThatIsSetAsideForIt(t *testing.T) {
	// Beside its state, a subject has ghosts and room in the index. Each address brings a quarter of a network and of an identity.
	const indexBytes, checkpointBytes = 32, 512
	cost := (int64(reflect.TypeFor[state]().Size()) + 2*ghostsPerState + indexBytes) * 3 / 2

	c := config.Default()
	before := c.HeapBytes()
	c.Limits.MaxSubjects++
	if allowed := c.HeapBytes() - before; cost > allowed {
		t.Errorf("an address takes %d bytes, and the collector's limit allows %d; shrink state or raise usualSubjectBytes", cost, allowed)
	}

	const moreMiB = 1024
	c.Limits.MaxSubjects, c.Limits.MemoryMiB = 100_000_000, 1024
	held := c.Subjects()
	c.Limits.MemoryMiB += moreMiB
	if allowed := moreMiB << 20 / int64(c.Subjects()-held); cost+checkpointBytes > allowed {
		t.Errorf("an address takes %d bytes, and a cap allows %d; shrink state or raise subjectBytes", cost+checkpointBytes, allowed)
	}
}
