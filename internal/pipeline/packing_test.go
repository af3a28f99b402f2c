package pipeline

import (
	"errors"
	"fmt"
	"math/rand"
	"net/netip"
	"reflect"
	"testing"
	"testing/quick"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

// fillAtRandom sets every field, so that one which is added and not packed is missed after the round trip.
func fillAtRandom(v reflect.Value, dice *rand.Rand) {
	addr := netip.MustParseAddr([]string{"192.0.2.7", "2001:db8:1:2::"}[dice.Intn(2)])
	switch {
	case v.Type() == reflect.TypeFor[netip.Addr]():
		v.Set(reflect.ValueOf(addr))
	case v.Type() == reflect.TypeFor[netip.Prefix]():
		v.Set(reflect.ValueOf([]netip.Prefix{{}, netip.PrefixFrom(addr, min(addr.BitLen(), 64))}[dice.Intn(2)]))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).Tag.Get("json") != "-" {
				fillAtRandom(v.Field(i), dice)
			}
		}
	case v.Type() == reflect.TypeFor[[]byte]():
		v.SetBytes([]byte{byte(dice.Int()), 1})
	default:
		value, _ := quick.Value(v.Type(), dice)
		v.Set(value)
	}
}

// fillLists gives every list of a struct some random items, and leaves the first one zero.
func fillLists(v reflect.Value, dice *rand.Rand) {
	for about, field := range v.Fields() {
		switch {
		case !about.IsExported():
		case field.Kind() == reflect.Struct:
			fillLists(field, dice)
		case field.Kind() == reflect.Slice:
			field.Set(reflect.MakeSlice(field.Type(), 3, 3))
			fillAtRandom(field.Index(1), dice)
			fillAtRandom(field.Index(2), dice)
		}
	}
}

// firstDifference names the field in which two values differ, or gives "".
func firstDifference(a, b reflect.Value, name string) string {
	switch {
	case reflect.DeepEqual(a.Interface(), b.Interface()):
		return ""
	case a.Kind() == reflect.Pointer:
		return firstDifference(a.Elem(), b.Elem(), name)
	case a.Kind() == reflect.Struct:
		for i := 0; i < a.NumField() && a.Type().Field(i).IsExported(); i++ {
			if inner := firstDifference(a.Field(i), b.Field(i), name+"."+a.Type().Field(i).Name); inner != "" {
				return inner
			}
		}
	case a.Kind() == reflect.Slice && a.Len() == b.Len():
		for i := range a.Len() {
			if inner := firstDifference(a.Index(i), b.Index(i), fmt.Sprintf("%s[%d]", name, i)); inner != "" {
				return inner
			}
		}
	}
	return name
}

func withPackedLists(lists []byte) Report {
	return Report{Census: new(Census), Handover: new(Handover), Sheet: new(rollup.Sheet), Lists: lists}
}

func randomReport(seed int64) Report {
	dice, report := rand.New(rand.NewSource(seed)), withPackedLists(nil)
	for _, part := range []any{report.Census, report.Handover, report.Sheet} {
		fillLists(reflect.ValueOf(part).Elem(), dice)
	}
	return report
}

func TestPackingKeepsEveryField(t *testing.T) {
	for seed := range int64(50) {
		sent := randomReport(seed)
		sent.pack([]byte("an earlier report"))
		got := withPackedLists(sent.Lists)
		if err := got.unpack(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if field := firstDifference(reflect.ValueOf(got), reflect.ValueOf(randomReport(seed)), "Report"); field != "" {
			t.Fatalf("seed %d: %s does not arrive; give it a place in packing.go", seed, field)
		}
	}
}

func TestListsCutShortAreRefused(t *testing.T) {
	whole := new(randomReport(1)).pack(nil)
	var bad [][]byte
	for length := 1; length < len(whole); length++ {
		bad = append(bad, whole[:length])
	}
	for _, lists := range bad {
		if err := new(withPackedLists(lists)).unpack(); !errors.Is(err, errBadPacking) {
			t.Fatalf("%d bytes: got %v", len(lists), err)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(new(randomReport(1)).pack(nil))
	f.Fuzz(func(t *testing.T, lists []byte) {
		report := withPackedLists(lists)
		if report.unpack() != nil {
			return
		}
		report.pack(nil)
		if err := report.unpack(); err != nil {
			t.Fatalf("what was read cannot be passed on: %v", err)
		}
	})
}

// Members, decisions and rows outlive a report by far, and each would pin the whole message that it came in.
func TestOnlySamplesAndPathsShareTheMemoryOfTheLists(t *testing.T) {
	report := func() Report {
		r := randomReport(1)
		r.Handover.Summary.Tallies, r.Sheet.Allowed = nil, nil
		for i := range r.Handover.Summary.Profiles {
			p := &r.Handover.Summary.Profiles[i]
			p.Act, p.Entry = measure.Sample{}, measure.Sample{}
		}
		r.Handover.Summary.Profiles[0].Subject.Kind = schemas.KindAddress
		return r
	}
	lists := new(report()).pack(nil)
	got := withPackedLists(lists)
	if err := got.unpack(); err != nil {
		t.Fatal(err)
	}
	clear(lists)
	if field := firstDifference(reflect.ValueOf(got), reflect.ValueOf(report()), "Report"); field != "" {
		t.Errorf("%s points into the lists", field)
	}
}
