package audit

import (
	"slices"

	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/schemas"
)

// Without gives the rows that no tombstone covers, and leaves the roll-up as it is.
func (r *Rollup) Without(stones tombstone.Stones) Rollup {
	if len(stones) == 0 {
		return *r
	}
	return Rollup{
		Records: slices.DeleteFunc(slices.Clone(r.Records), func(record schemas.AuditRecord) bool { return stones.CoverRecord(&record) }),
		Traffic: r.Traffic,
		Vectors: slices.DeleteFunc(slices.Clone(r.Vectors), func(row VectorRow) bool { return stones.Cover(row.Time, row.SubjectHash) }),
	}
}
