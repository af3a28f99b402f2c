package detector

import (
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	maxExamples = 1024
	minExamples = 24
	// maxPerNetwork keeps one network from teaching the site's normal, unless the site has little else.
	maxPerNetwork = 8
	// quarantineSeconds is how long an example waits, so that a finding on its subject can still withdraw it.
	quarantineSeconds = 60
	// maxNewPerMinute keeps a rush of newcomers from replacing what took a while to learn.
	maxNewPerMinute = 64
)

// Example is a subject's vector, offered for training.
type Example struct {
	Key     measure.Key
	Network uint64
	Second  int64
	Vector  measure.Vector
}

// Sample gives a sender's vector each time its requests have doubled, unless it is under suspicion.
func (sc *Screen) Sample(step *measure.Step) (Example, bool) {
	s := step.Subject
	const firstSample = 3
	if s.Requests < max(s.Record.NextSample, firstSample) || s.Record.Offender || s.Suspected(schemas.Limit) {
		return Example{}, false
	}
	s.Record.NextSample = s.Requests + min(s.Requests, 256)
	return Example{Key: s.Key, Network: step.Network, Second: s.Second, Vector: s.Vector()}, true
}

// trainingSet holds the latest vector of each of a site's recent clients, so that a client weighs the same
// however many requests it makes. Fields are exported for gob.
type trainingSet struct {
	Examples []heldExample
	// Next is the slot that the next new client takes once the set is full.
	Next int
	// Changes counts what has happened to the set since the last training.
	Changes int
	// Admitted counts the new clients taken in during Minute.
	Minute   int64
	Admitted int

	slots      map[measure.Key]int
	perNetwork map[uint64]int
}

type heldExample struct {
	Example
	// Joined is when the client's first example came.
	Joined    int64
	Withdrawn bool
}

func (t *trainingSet) reindex() {
	t.slots, t.perNetwork = map[measure.Key]int{}, map[uint64]int{}
	for slot, held := range t.Examples {
		if !held.Withdrawn {
			t.slots[held.Key] = slot
			t.perNetwork[held.Network]++
		}
	}
}

func (t *trainingSet) offer(example *Example) {
	if slot, held := t.slots[example.Key]; held {
		t.Examples[slot].Example = *example
		return
	}
	if minute := example.Second / 60; minute != t.Minute {
		t.Minute, t.Admitted = minute, 0
	}
	// A site that is still learning takes what it can get.
	if settled := len(t.slots) >= maxExamples/4; settled && t.Admitted >= maxNewPerMinute ||
		len(t.slots) >= 2*minExamples && t.perNetwork[example.Network] >= maxPerNetwork {
		return
	}
	slot := len(t.Examples)
	if slot < maxExamples {
		t.Examples = append(t.Examples, heldExample{})
	} else {
		slot, t.Next = t.Next, (t.Next+1)%maxExamples
		if old := &t.Examples[slot]; !old.Withdrawn {
			t.withdraw(old.Key)
		}
	}
	t.Examples[slot] = heldExample{Example: *example, Joined: example.Second}
	t.slots[example.Key] = slot
	t.perNetwork[example.Network]++
	t.Admitted++
	t.Changes++
}

func (t *trainingSet) withdraw(key measure.Key) {
	slot, held := t.slots[key]
	if !held {
		return
	}
	example := &t.Examples[slot]
	example.Withdrawn = true
	delete(t.slots, key)
	if t.perNetwork[example.Network]--; t.perNetwork[example.Network] == 0 {
		delete(t.perNetwork, example.Network)
	}
}

func (h *heldExample) isRipe(now int64) bool {
	return !h.Withdrawn && now-h.Joined >= quarantineSeconds
}

// ripe gives the vectors that are out of quarantine.
func (t *trainingSet) ripe(now int64) []measure.Vector {
	vectors := make([]measure.Vector, 0, len(t.slots))
	for i := range t.Examples {
		if held := &t.Examples[i]; held.isRipe(now) {
			vectors = append(vectors, held.Vector)
		}
	}
	return vectors
}
