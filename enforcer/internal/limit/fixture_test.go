package limit

import (
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
)

func TestFixture(t *testing.T) {
	sent := report{terms: terms{id: 7, period: int64(time.Minute), limit: 10, algorithm: Budget, elastic: true}, spent: 3, asked: 4, age: 5 * ageUnit}
	sent.hold(6, 7*ageUnit)
	describe := func(gate, number uint64, r *report) any {
		return []any{gate, number, r.id, r.period, r.limit, r.algorithm, r.elastic, r.spent, r.asked, r.age, r.holds, r.held[0].units, r.held[0].age}
	}
	batch := fixture.Check(t, fixture.Sample{
		Name: "redis-counts", Formats: []compat.Format{compat.RedisCounts},
		Write: func() ([]byte, any) { return sent.append(appendHeader(nil, 1, 2)), describe(1, 2, &sent) },
		Read: func(batch []byte) any {
			var r report
			gate, number, reports, err := readHeader(batch)
			fixture.Must(t, err)
			_, err = r.read(reports)
			fixture.Must(t, err)
			return describe(gate, number, &r)
		},
	})
	next := slices.Concat(batch, make([]byte, 8), []byte("added"))
	y := NewSyncer(New(1024), fixedBoard{{Batch: []byte{2}}, {Batch: next}})
	if fixture.WantNewer(t, y.Sync(t.Context(), time.Unix(1, 0)), compat.RedisCounts); y.Stats().Heard != 1 || y.Stats().Unreadable != 1 {
		t.Errorf("of a newer batch and the next release's: %+v", y.Stats())
	}
}
