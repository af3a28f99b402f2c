package limit

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/levee/levee/internal/compat"
)

// A batch is a version byte, the gate's id and the batch's number in 8 bytes each, and then reports.
// A report is an id in 8 bytes, and then unsigned varints in the order of [report.append]. Times are ages, so
// gates need not agree on the clock. An id of 0 ends the reports, and what a later release adds comes after it.
const (
	headerBytes = 17
	// ageUnit is a microsecond.
	ageUnit = 1000
)

var errBadBatch = errors.New("the batch is damaged")

// report is what a gate says about one key.
type report struct {
	terms
	// spent and asked are the units allowed and requested since the last report, the first of them age ago.
	spent, asked uint32
	age          int64
	// held is the gate's whole count, with what it has heard from others.
	holds int
	held  [ringSlots]struct {
		units uint32
		age   int64
	}
}

func (r *report) hold(units uint32, age int64) {
	r.held[r.holds].units, r.held[r.holds].age = units, min(max(age, 0), int64(MaxPeriod))
	r.holds++
}

func appendHeader(batch []byte, gate, number uint64) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(append(batch, byte(compat.RedisCounts.Version())), gate), number)
}

func readHeader(batch []byte) (gate, number uint64, reports []byte, err error) {
	if len(batch) > 0 {
		if err := compat.RedisCounts.Check(int(batch[0])); err != nil {
			return 0, 0, nil, err
		}
	}
	if len(batch) < headerBytes || batch[0] == 0 {
		return 0, 0, nil, errBadBatch
	}
	return binary.LittleEndian.Uint64(batch[1:]), binary.LittleEndian.Uint64(batch[9:]), batch[headerBytes:], nil
}

func (r *report) append(batch []byte) []byte {
	batch = binary.LittleEndian.AppendUint64(batch, r.id)
	var elastic int64
	if r.elastic {
		elastic = 1
	}
	for _, n := range [...]int64{elastic, int64(r.algorithm), int64(r.limit), r.period, int64(r.spent), int64(r.asked), r.age / ageUnit, int64(r.holds)} {
		batch = binary.AppendUvarint(batch, uint64(n))
	}
	for _, h := range r.held[:r.holds] {
		batch = binary.AppendUvarint(binary.AppendUvarint(batch, uint64(h.units)), uint64(h.age/ageUnit))
	}
	return batch
}

// hasReport says whether one comes next.
func hasReport(data []byte) bool {
	return len(data) > 0 && (len(data) < 8 || binary.LittleEndian.Uint64(data) != 0)
}

// read takes one report off the front.
func (r *report) read(data []byte) (rest []byte, err error) {
	if len(data) < 8 {
		return nil, errBadBatch
	}
	r.id, data = binary.LittleEndian.Uint64(data), data[8:]
	next := func(low, high uint64) uint64 {
		n, size := binary.Uvarint(data)
		if size <= 0 || n < low || n > high {
			err = errBadBatch
			return low
		}
		data = data[size:]
		return n
	}
	const maxAge = uint64(MaxPeriod / ageUnit)
	r.elastic = next(0, 1) == 1
	r.algorithm, r.limit, r.period = Algorithm(next(0, uint64(Budget))), uint32(next(1, MaxLimit)), int64(next(1, uint64(MaxPeriod)))
	r.spent, r.asked, r.age = uint32(next(0, math.MaxUint32)), uint32(next(0, math.MaxUint32)), int64(next(0, maxAge))*ageUnit
	r.holds = int(next(0, ringSlots))
	for i := range r.holds {
		r.held[i].units, r.held[i].age = uint32(next(0, math.MaxUint32)), int64(next(0, maxAge))*ageUnit
	}
	if r.id == 0 {
		err = errBadBatch
	}
	return data, err
}
