package audittest

import (
	"errors"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

// Rollup is a sample with one row of each kind, and every field set.
func Rollup(id string, n int) audit.Rollup {
	record := Record(id, n)
	record.Kind, record.Expires = schemas.AuditEnforcement, time.Time{}
	return audit.Rollup{
		Records: []schemas.AuditRecord{record},
		Traffic: []audit.TrafficRow{{
			ID: id, Time: minute(n), Site: "shop", Route: "/it's/*", KeyID: "0123abcd", TenantHash: schemas.Digest{4}, OtherTenants: true,
			Suspect: true, Requests: 12, PerSecond: [60]uint32{0: 5, 59: 1<<32 - 1}, Refused: 3, Statuses: record.Statuses,
			RequestBytes: 100, ResponseBytes: 1<<63 - 1, Timed: 11, Micros: 5000,
		}},
		Vectors: []audit.VectorRow{{
			ID: id, Time: minute(n), Site: "shop", SubjectKind: schemas.KindAddress, Network: record.Network, KeyID: "0123abcd",
			SubjectHash: schemas.Digest{1}, Rule: "scan.paths", Features: map[string]float32{"burstiness": 0.1, "denials": 3e9},
		}},
	}
}

func join(parts ...audit.Rollup) (all audit.Rollup) {
	for _, part := range parts {
		all.Records = append(all.Records, part.Records...)
		all.Traffic, all.Vectors = append(all.Traffic, part.Traffic...), append(all.Vectors, part.Vectors...)
	}
	return all
}

func (f *fixture) read(span audit.Span) (rollup audit.Rollup) {
	f.Helper()
	var err error
	rollup.Traffic, err = f.log.Traffic(f.Context(), span)
	f.must(err)
	rollup.Vectors, err = f.log.Vectors(f.Context(), span)
	f.must(err)
	return rollup
}

func (f *fixture) expectRollup(want audit.Rollup) {
	f.Helper()
	got := f.read(audit.Span{})
	if got.Records = f.query(audit.Query{Kind: schemas.AuditEnforcement}); !reflect.DeepEqual(got, want) {
		f.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func rollupRoundTrip(f *fixture) {
	full := Rollup("full", 1)
	f.expectEveryField(full.Traffic[0])
	f.expectEveryField(full.Vectors[0])
	all := join(audit.Rollup{
		Traffic: []audit.TrafficRow{{ID: "sparse", Time: minute(0)}},
		Vectors: []audit.VectorRow{{ID: "sparse", Time: minute(0), Features: map[string]float32{}}},
	}, full)
	f.must(f.log.AppendRollup(f.Context(), audit.Rollup{}))
	f.must(f.log.AppendRollup(f.Context(), all))
	f.reopen()
	f.expectRollup(all)
}

func rollupRepeats(f *fixture) {
	first, changed := Rollup("a", 1), Rollup("a", 1)
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			if err := f.log.AppendRollup(f.Context(), join(first, first)); err != nil {
				f.Error(err)
			}
		})
	}
	group.Wait()
	changed.Records[0].Requests, changed.Traffic[0].Requests, changed.Vectors[0].Rule = 1, 1, ""
	f.must(f.log.AppendRollup(f.Context(), changed))
	f.expectRollup(first)
}

func spans(f *fixture) {
	wiki := Rollup("a3", 3)
	wiki.Traffic[0].Site, wiki.Vectors[0].Site = "wiki", "wiki"
	f.must(f.log.AppendRollup(f.Context(), join(Rollup("c2", 2), wiki, Rollup("b2", 2), Rollup("z1", 1))))
	for span, want := range map[audit.Span]string{
		{}:                                   "z1 b2 c2 a3",
		{Site: "wiki"}:                       "a3",
		{Since: minute(2), Until: minute(3)}: "b2 c2",
		{Limit: 2}:                           "z1 b2",
		{Since: minute(2), AfterID: "b2"}:    "c2 a3",
	} {
		var traffic, vectors []string
		got := f.read(span)
		for _, row := range got.Traffic {
			traffic = append(traffic, row.ID)
		}
		for _, row := range got.Vectors {
			vectors = append(vectors, row.ID)
		}
		if strings.Join(traffic, " ") != want || strings.Join(vectors, " ") != want {
			f.Errorf("%+v: got %q and %q, want %q", span, traffic, vectors, want)
		}
	}
	for _, span := range []audit.Span{{Limit: audit.MaxLimit + 1}, {AfterID: "b2"}} {
		if _, err := f.log.Traffic(f.Context(), span); !errors.Is(err, audit.ErrBadQuery) {
			f.Errorf("got %v, want %v", err, audit.ErrBadQuery)
		}
	}
}

func rollupPrune(f *fixture) {
	want := Rollup("new", 3)
	f.must(f.log.AppendRollup(f.Context(), join(Rollup("older", 1), Rollup("old", 2), want)))
	f.must(f.log.Prune(f.Context(), minute(3)))
	f.must(f.log.PruneTraffic(f.Context(), minute(2)))
	want.Traffic = append(Rollup("old", 2).Traffic, want.Traffic...)
	f.expectRollup(want)
}
