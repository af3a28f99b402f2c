package daemon

import "testing"

func TestTheCapOnMemoryIsInTheLogAndTheStatus(t *testing.T) {
	t.Parallel()
	r := newRig(t, "limits: {memory_mib: 2048}").start()
	r.tick()
	wantEqual(t, "the cap", r.status().MemoryMiB, 2048)
	wantText(t, r.logs.String(), "memory_mib=2048")
}
