package redisstore

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store/internal/codec"
	"github.com/levee/levee/internal/compat"
)

func FuzzEntries(f *testing.F) {
	values, err := codec.New()
	must(f, err)
	written, err := encode(values, new(strike(ban(1))))
	must(f, err)
	written["dlifted"] = liftUntil(stamp(time.Unix(1, 0)))
	for _, key := range slices.Sorted(maps.Keys(written)) {
		f.Add(string(appendSized(appendSized(nil, key), string(written[key]))))
	}
	address, encoded := claimOf(new(ban(1)))
	f.Add(string(appendSized(appendSized(nil, address), encoded)))
	f.Fuzz(func(t *testing.T, packed string) {
		if _, err := parseClaims(packed); err != nil && !errors.Is(err, errDamaged) {
			t.Errorf("an error of no known kind: %v", err)
		}
		read := entries{}
		err := reader{visit: func(key string, v value) error {
			read.add(key, v)
			return read[key].check(key)
		}}.unpack(packed + packed)
		if err == nil {
			_, err = read.state(values, time.Time{})
		}
		if err != nil && !errors.Is(err, errDamaged) && !errors.Is(err, compat.ErrNewer) {
			t.Errorf("an error of no known kind: %v", err)
		}
	})
}
