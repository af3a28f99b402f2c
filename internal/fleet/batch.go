package fleet

import (
	"encoding/binary"
	"time"

	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// A batch carries events from a collector to a share: the length of its head, the head in CBOR, and then entries.
// An entry is a moment that the clock has reached, or an event: its place, second, agent and body.
// Entries have no room for more, so what a later release adds to events goes into the head, as a list.
type batchHead struct {
	Sent time.Time
	// HistoryUntil is the second before which events are only learned from, or 0.
	HistoryUntil int64 `json:",omitempty"`
	Sources      []batchSource
}

type batchSource struct {
	Name string
	// Began is when the group began to read the partition. Positions from before that say nothing of later ones.
	Began int64
}

// position orders the events of one partition: a record's offset, above the event's index within it.
type position int64

const indexBits = 20

func positionOf(offset int64, index int) position {
	return position(offset<<indexBits | int64(index))
}

// entry says where an event of a batch came from, and what it counts for.
type entry struct {
	source   int
	position position
	site     int
	parts    pipeline.Parts
	// weight counts the requests that it stands for.
	weight int
}

// batchEvent is an event as a share reads it. It must not be copied.
type batchEvent struct {
	entry
	// moment is what the clock showed when it was sent.
	moment pipeline.Moment
	event  schemas.Event
	fields bodyFields
}

// momentEntry takes the place of an entry's parts, which are never empty.
const momentEntry = 0

// agentSlots is how many agents a batch remembers. Most events then name a slot in place of their longest text.
const agentSlots = 512

// batchWriter builds the entries of one batch.
type batchWriter struct {
	entries []byte
	events  int
	moment  pipeline.Moment
	// latest holds each source's last offset, from which the next is counted.
	latest []int64
	agents [agentSlots]string
}

func (w *batchWriter) reset() {
	if w.events > 0 {
		clear(w.agents[:])
	}
	w.entries, w.events, w.moment, w.latest = w.entries[:0], 0, 0, w.latest[:0]
}

func (w *batchWriter) reach(moment pipeline.Moment) {
	if moment != w.moment {
		w.entries, w.moment = binary.AppendVarint(append(w.entries, momentEntry), int64(moment-w.moment)), moment
	}
}

func (w *batchWriter) add(source int, parts pipeline.Parts, weight int, e *outbound) {
	for len(w.latest) <= source {
		w.latest = append(w.latest, 0)
	}
	offset := int64(e.position >> indexBits)
	b := binary.AppendUvarint(w.entries, uint64(parts))
	b = binary.AppendUvarint(b, uint64(source))
	b = binary.AppendVarint(b, offset-w.latest[source])
	b = binary.AppendUvarint(b, uint64(e.position&(1<<indexBits-1)))
	b = binary.AppendUvarint(b, uint64(e.site))
	b = binary.AppendUvarint(b, uint64(weight))
	b = binary.AppendVarint(b, e.second-w.moment.Second())
	b = append(b, e.body...)
	if slot := e.agentHash % agentSlots; w.agents[slot] == e.agent {
		b = binary.AppendUvarint(b, uint64(slot<<1))
	} else {
		b, w.agents[slot] = appendSized(binary.AppendUvarint(b, uint64(slot<<1|1)), e.agent), e.agent
	}
	w.entries, w.latest[source] = b, offset
	w.events++
}

func (w *batchWriter) appendPayload(b, head []byte) []byte {
	return append(appendSized(b, head), w.entries...)
}

// batchReader reads a batch. Its events' strings share the payload's memory.
type batchReader struct {
	cursor
	head   batchHead
	moment pipeline.Moment
	latest []int64
	agents [agentSlots]string
}

// begin turns to a batch.
func (r *batchReader) begin(payload []byte) error {
	*r = batchReader{cursor: cursor{data: payload}}
	if err := decoding.Unmarshal(r.sized(), &r.head); err != nil {
		return errMalformed
	}
	r.latest = make([]int64, len(r.head.Sources))
	return nil
}

// next reads up to the next event, and reports whether there is one.
func (r *batchReader) next(at *batchEvent) bool {
	for at.parts = momentEntry; at.parts == momentEntry; {
		if !r.more() {
			return false
		}
		if at.parts = pipeline.Parts(r.unsigned()); at.parts == momentEntry {
			r.moment += pipeline.Moment(r.number())
		}
	}
	source := r.unsigned()
	if source >= uint64(len(r.latest)) {
		r.fail()
		return false
	}
	r.latest[source] += r.number()
	at.source, at.position, at.site, at.weight = int(source), positionOf(r.latest[source], int(r.unsigned())), int(r.unsigned()), int(r.unsigned())
	if uint(at.weight) > maxWeight {
		r.fail()
		return false
	}
	at.fields.readBody(&r.cursor, &at.event, r.moment.Second()+r.number())
	agent := r.unsigned()
	slot := &r.agents[agent>>1%agentSlots]
	if agent&1 != 0 {
		*slot = r.text()
	}
	at.event.Agent, at.moment = *slot, r.moment
	return r.err == nil
}
