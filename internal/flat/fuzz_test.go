package flat

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

func FuzzSparse(f *testing.F) {
	data := slices.Concat(make([]byte, 70), []byte("words"), make([]byte, 60))
	f.Add(data)
	f.Add(AppendSparse(nil, data))
	f.Fuzz(func(t *testing.T, data []byte) {
		if back, err := AppendExpanded(nil, AppendSparse(nil, data)); err != nil || !bytes.Equal(back, data) {
			t.Errorf("it comes back as %x, %v", back, err)
		}
		if got, err := AppendExpanded(nil, slices.Clip(data)); len(got) > blockBytes*len(data) || err != nil && !errors.Is(err, ErrLayout) {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
	})
}

func FuzzLayout(f *testing.F) {
	f.Add(New[older]().Layout(), New[older]().Bytes(make([]older, 2)))
	c := New[newer]()
	f.Fuzz(func(t *testing.T, layout string, data []byte) {
		fill, err := c.Reader(layout)
		count := 0
		if err == nil {
			count, err = fill(slices.Clip(data), make([]newer, 4))
		}
		if count > min(4, len(data)) || err != nil && !errors.Is(err, ErrLayout) {
			t.Errorf("got %d records, %v", count, err)
		}
	})
}
