package limit

import (
	"context"
	"errors"
	"testing"
	"time"
	"unsafe"

	"github.com/levee/levee/internal/compat"
)

type fixedBoard []Post

func (b fixedBoard) Exchange(context.Context, []byte) ([]Post, error) { return b, nil }

func FuzzBatch(f *testing.F) {
	for algorithm := range Budget + 1 {
		check := Check{Key: 7, Quota: Quota{Algorithm: algorithm, Limit: 10, Period: time.Minute}}
		r := report{spent: 3, asked: 4, age: 1e9}
		r.terms, _ = check.resolve()
		r.hold(5, 2e9)
		r.hold(4, 1e9)
		f.Add(r.append(r.append(appendHeader(nil, 1, 1))))
	}
	f.Fuzz(func(t *testing.T, batch []byte) {
		l, now := New(1024), time.Unix(1_800_000_000, 0)
		y := NewSyncer(l, fixedBoard{{Batch: batch}})
		for range 2 {
			if err := y.Sync(t.Context(), now); err != nil && !errors.Is(err, compat.ErrNewer) {
				t.Fatal(err)
			}
			for algorithm := range Budget + 1 {
				if got := l.Allow(now, Check{Key: 7, Quota: Quota{Algorithm: algorithm, Limit: 10, Period: time.Minute}}); got.Remaining > 9 || got.Allowed != (got.RetryAfter == 0) {
					t.Errorf("after the batch: %+v", got)
				}
			}
			now = now.Add(time.Second)
		}
	})
}

func TestDamagedBatchesAreCounted(t *testing.T) {
	good := (&report{terms: terms{id: 1, period: 1, limit: 1}}).append(appendHeader(nil, 1, 1))
	y := NewSyncer(New(1024), fixedBoard{{}, {Batch: append([]byte{0}, good[1:]...)}, {Batch: good[:len(good)-1]}})
	if err := y.Sync(t.Context(), time.Unix(1, 0)); err != nil || y.Stats().Unreadable != 3 || y.Stats().Heard != 0 {
		t.Errorf("got %v and %+v", err, y.Stats())
	}
}

func TestSizesFitCacheLines(t *testing.T) {
	if unsafe.Sizeof(uintptr(0)) != 8 {
		t.Skip("the sizes are for 64-bit machines")
	}
	sizes := [...]uintptr{unsafe.Sizeof(entry{}), unsafe.Sizeof(ring{}), unsafe.Sizeof(contest{}), unsafe.Sizeof(shard{})}
	if want := [...]uintptr{64, 128, 32, 192}; sizes != want {
		t.Errorf("got %v, want %v", sizes, want)
	}
}
