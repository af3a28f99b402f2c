package loosegob

import (
	"bytes"
	"encoding/gob"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"
)

type counts[A any] struct {
	Name   string
	At     time.Time
	Direct A
	Listed []struct{ Inner *A }
	Mapped map[string][1]A
}

func sample[A any](array A) counts[A] {
	return counts[A]{"kept", time.Unix(7, 0).UTC(), array, []struct{ Inner *A }{{&array}, {}}, map[string][1]A{"k": {array}}}
}

func convert[To any](t *testing.T, from any, want To) {
	t.Helper()
	var data bytes.Buffer
	var got To
	var after int
	encoder, decoder := NewEncoder(&data), NewDecoder(&data)
	if err := errors.Join(encoder.Encode(from), encoder.Encode(9), decoder.Decode(&got), decoder.Decode(&after)); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(got, want) || after != 9 {
		t.Errorf("got %+v and %d, want %+v", got, after, want)
	}
}

func TestArraysMayChangeTheirLength(t *testing.T) {
	convert(t, sample([2]int{1, 2}), sample([2]int{1, 2}))
	convert(t, sample([3]int{1, 2, 3}), sample([2]int{1, 2}))
	convert(t, sample([2]int{1, 2}), sample([3]int{1, 2, 0}))
	convert(t, sample([2]int{1, 2}), struct{ Name string }{"kept"})
}

func TestADamagedLengthIsRefused(t *testing.T) {
	for lengths, want := range map[string]string{"..Direct -1\n": "not the length", "..Direct 99999999999\n": "type"} {
		var data bytes.Buffer
		encoder := gob.NewEncoder(&data)
		if err := errors.Join(encoder.Encode(lengths), encoder.Encode(sample([3]int{}))); err != nil {
			t.Fatal(err)
		}
		if err := NewDecoder(&data).Decode(new(counts[[2]int])); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", lengths, err)
		}
	}
}
