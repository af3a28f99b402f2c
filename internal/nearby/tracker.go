package nearby

import (
	"fmt"
	"iter"
	"math/bits"
	"slices"
)

// Noise is the label of a point that is in no cluster, as in dbscan.
const Noise = -1

// TrackerSlots is the most points that a [Tracker] takes.
const TrackerSlots = 512

// Tracker clusters a small set of points again and again, while a few of them change. It remembers which points are
// neighbours, so a call measures only from those that have moved. The zero value is ready. It is not safe for
// concurrent use.
type Tracker struct {
	dims  int
	reach float64
	// held are the slots of the last call. Their coordinates are in packed, and near is right about any two of them.
	held   slotSet
	packed []Quad
	near   []slotSet
	bySlot [TrackerSlots]int16
	labels []int
}

// Cluster gives the labels that dbscan.Cluster would, valid until the next call. Each point has a slot, by
// which it is known from call to call. Slots must ascend, from 0 to below [TrackerSlots].
func (t *Tracker) Cluster(slots []int, points [][]float64, eps float64, minPoints int) ([]int, error) {
	if err := Check(points, eps, minPoints); err != nil {
		return nil, err
	}
	present, err := setOf(slots, len(points))
	if err != nil {
		return nil, err
	}
	if len(points) == 0 {
		return []int{}, nil
	}
	if dims, reach := len(points[0]), eps*eps; dims != t.dims || reach != t.reach {
		*t = Tracker{dims: dims, reach: reach}
	}
	for slots[len(slots)-1] >= len(t.near) {
		t.near = append(t.near, make([]slotSet, MaskBits)...)
		t.packed = append(t.packed, make([]Quad, MaskBits/4*t.dims)...)
	}
	t.held = t.held.and(&present)
	for i, slot := range slots {
		if t.place(slot, points[i]) {
			t.measure(slot, points[i])
		}
	}
	t.label(slots, minPoints)
	t.labels = slices.Grow(t.labels[:0], len(slots))[:len(slots)]
	for i, slot := range slots {
		t.labels[i] = int(t.bySlot[slot])
	}
	return t.labels, nil
}

// place stores a point, and reports whether it is new to its slot.
func (t *Tracker) place(slot int, point []float64) (moved bool) {
	quads := t.packed[slot/4*t.dims:][:len(point)]
	for j, v := range point {
		if held := &quads[j][slot&3]; *held != v {
			*held, moved = v, true
		}
	}
	return moved || !t.held.has(slot)
}

// measure finds the neighbours of a slot. Those that have yet to be placed will put it right in their turn.
func (t *Tracker) measure(slot int, point []float64) {
	t.held.set(slot, 1)
	var found slotSet
	for word, held := range t.held {
		if held == 0 {
			continue
		}
		from, to := bits.TrailingZeros64(held)/4, (bits.Len64(held)+3)/4
		packed := t.packed[word*MaskBits/4*t.dims:]
		found[word] = (Scan(packed[from*t.dims:to*t.dims], point, t.reach) << (4 * from)) & held
		// The matrix stays symmetric, for slots that are not held too, so only what differs needs mending.
		for differs := found[word] ^ (t.near[slot][word] & held); differs != 0; differs &= differs - 1 {
			other := word*MaskBits + bits.TrailingZeros64(differs)
			isNear := found[word] >> (other % MaskBits) & 1
			t.near[other].set(slot, isNear)
		}
		t.near[slot][word] = t.near[slot][word]&^held | found[word]
	}
}

// label grows each cluster from its first core point. What an earlier cluster has taken stays there.
func (t *Tracker) label(slots []int, minPoints int) {
	var cores slotSet
	for _, slot := range slots {
		t.bySlot[slot] = Noise
		cores.set(slot, Bit(t.near[slot].shared(&t.held, minPoints) >= minPoints))
	}
	free, clusters := t.held, int16(0)
	for _, first := range slots {
		if !cores.has(first) || !free.has(first) {
			continue
		}
		for reached := t.near[first].and(&free); reached != (slotSet{}); {
			var next slotSet
			for slot := range reached.all() {
				t.bySlot[slot] = clusters
				free.set(slot, 0)
				if cores.has(slot) {
					next.add(&t.near[slot])
				}
			}
			reached = next.and(&free)
		}
		clusters++
	}
}

// slotSet has a bit for each slot.
type slotSet [TrackerSlots / MaskBits]uint64

func setOf(slots []int, points int) (set slotSet, err error) {
	if len(slots) != points {
		return set, fmt.Errorf("%d slots for %d points", len(slots), points)
	}
	least := 0
	for i, slot := range slots {
		if slot < least || slot >= TrackerSlots {
			return set, fmt.Errorf("point %d has slot %d, want at least %d and below %d", i, slot, least, TrackerSlots)
		}
		set.set(slot, 1)
		least = slot + 1
	}
	return set, nil
}

func (s *slotSet) has(slot int) bool { return s[uint(slot)/MaskBits]>>(uint(slot)%MaskBits)&1 == 1 }

func (s *slotSet) set(slot int, to uint64) {
	word, shift := &s[uint(slot)/MaskBits], uint(slot)%MaskBits
	*word = *word&^(1<<shift) | to<<shift
}

func (s *slotSet) add(other *slotSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

func (s *slotSet) and(other *slotSet) (both slotSet) {
	for i := range s {
		both[i] = s[i] & other[i]
	}
	return both
}

// shared counts the slots that are in both sets, until it has enough.
func (s *slotSet) shared(other *slotSet, enough int) (count int) {
	for i := 0; i < len(s) && count < enough; i++ {
		count += bits.OnesCount64(s[i] & other[i])
	}
	return count
}

func (s *slotSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i*MaskBits + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
