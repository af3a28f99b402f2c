package iforest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func marshal(t testing.TB, f *Forest) []byte {
	t.Helper()
	data, err := f.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// golden is a model saved in format 1. It must never be regenerated: it stands for the models that users have.
func golden(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/format1.bin")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func seal(body []byte) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clip(body), crc32.ChecksumIEEE(body))
}

// model returns the magic, the 16-bit words, and a valid checksum.
func model(words ...uint16) []byte {
	body := []byte(magic)
	for _, w := range words {
		body = binary.LittleEndian.AppendUint16(body, w)
	}
	return seal(body)
}

func TestASavedForestLoadsTheSame(t *testing.T) {
	for _, opts := range []Options{{}, {Novelty: true}, {Trees: 3, SampleSize: 2}, {Trees: 5, SampleSize: 700}} {
		saved, loaded := train(t, cleanRows(1), opts), new(Forest)
		if err := loaded.UnmarshalBinary(marshal(t, saved)); err != nil {
			t.Fatalf("%+v: %v", opts, err)
		}
		if !reflect.DeepEqual(saved, loaded) {
			t.Errorf("%+v: the forests differ", opts)
		}
	}
}

func TestFormat1StillLoads(t *testing.T) {
	var f Forest
	if err := f.UnmarshalBinary(golden(t)); err != nil {
		t.Fatal(err)
	}
	got := scoreAll(&f, [][]float32{{0, 0, 0}, {1.5, -1.5, 1}, {0, 0, 30}})
	want := []float64{0.40945229730384375, 0.5211374063654047, 0.8857983315819741}
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnyDamageIsNoticed(t *testing.T) {
	data := golden(t)
	f := train(t, gaussian(1, 10, 2), Options{Trees: 2})
	before := marshal(t, f)
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{flipped, data[:i], seal(data[:min(i, len(data)-checksumBytes-1)])} {
			if err := f.UnmarshalBinary(damaged); !errors.Is(err, ErrCorrupt) {
				t.Fatalf("byte %d: got %v, want ErrCorrupt", i, err)
			}
		}
	}
	if !bytes.Equal(marshal(t, f), before) {
		t.Error("a failed load changed the forest")
	}
}

func TestImpossibleModelsAreRefused(t *testing.T) {
	const one, nan = 0x3f80, 0x7fc0 // the upper halves of floats
	if err := new(Forest).UnmarshalBinary(model(1, 1, 2, 1, 0, 0, 0, 0, one, 1, 1)); err != nil {
		t.Fatalf("the model that the cases vary: %v", err)
	}
	for want, data := range map[string][]byte{
		"does not start with":     []byte(`{"trees": []}`),
		"bytes, want at most":     append([]byte(magic), make([]byte, maxModelBytes)...),
		"no format 0":             model(0, 1, 2, 1, 0, 2),
		"65535 trees":             model(1, 65535, 2, 1, 0, 2),
		"sample size 0":           model(1, 1, 0, 1, 0, 2),
		"rows in all":             model(1, 1024, 4096, 1, 0, 2),
		"0 features":              model(1, 1, 2, 0, 0, 2),
		"novelty flag is 2":       model(1, 1, 2, 1, 2, 2),
		"ranges from 1 to 0":      model(1, 1, 2, 1, 1, 0, one, 0, 0, 2),
		"ranges from 0 to NaN":    model(1, 1, 2, 1, 1, 0, 0, 0, nan, 2),
		"a leaf holds 3 rows":     model(1, 1, 2, 1, 0, 3),
		"tree 0 holds 4 rows":     model(1, 1, 2, 1, 0, 0, 0, 0, one, 2, 2),
		"on feature 1 of 1":       model(1, 1, 2, 1, 0, 0, 1, 0, one, 1, 1),
		"a cut is at NaN":         model(1, 1, 2, 1, 0, 0, 0, 0, nan, 1, 1),
		"deeper than 1":           model(1, 1, 2, 1, 0, 0, 0, 0, one, 0, 0, 0, one, 1, 1, 1),
		"ends early":              model(1, 2, 2, 1, 0, 2),
		"2 bytes follow the last": model(1, 1, 2, 1, 0, 2, 2),
	} {
		if err := new(Forest).UnmarshalBinary(data); !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrCorrupt with %q", err, want)
		}
	}
}

func TestANewerFormatIsNotCalledCorrupt(t *testing.T) {
	err := new(Forest).UnmarshalBinary(model(2, 9, 9, 9, 9))
	if !errors.Is(err, ErrNewerFormat) || errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v, want ErrNewerFormat naming format 2", err)
	}
}

func TestAnUntrainedForestIsNotSaved(t *testing.T) {
	if _, err := new(Forest).MarshalBinary(); err == nil || !strings.Contains(err.Error(), "not trained") {
		t.Errorf("got %v, want an error that it is not trained", err)
	}
}

// FuzzUnmarshalBinary adds the checksum itself, so that mutations reach the decoder.
func FuzzUnmarshalBinary(f *testing.F) {
	for _, data := range [][]byte{golden(f), model(1, 1, 2, 1, 0, 2), model(1, 1, 300, 300, 0, 0, 299, 0, 0, 1, 299)} {
		f.Add(data[:len(data)-checksumBytes], float32(1))
	}
	f.Fuzz(func(t *testing.T, body []byte, value float32) {
		var forest, again Forest
		if err := forest.UnmarshalBinary(seal(body)); err != nil {
			if !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrNewerFormat) {
				t.Fatalf("an error of no known kind: %v", err)
			}
			return
		}
		row := slices.Repeat([]float32{value}, forest.Features())
		score, batch := forest.Score(row), scoreAll(&forest, slices.Repeat([][]float32{row}, lanes))
		if !math.IsNaN(float64(value)) && (score < 0 || score > 1 || score != batch[0]) {
			t.Fatalf("Score %v, ScoreAll %v", score, batch[0])
		}
		attribute(t, &forest, row)
		if err := again.UnmarshalBinary(marshal(t, &forest)); err != nil || !reflect.DeepEqual(forest, again) {
			t.Fatalf("saving and loading changed the forest: %v", err)
		}
	})
}
