package scan

import (
	"math"
	"math/big"
	"testing"
	"time"
)

// FuzzNumber compares with exact arithmetic.
func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"200", "0.0015", "1e3", "12.5E-1", "9223372036.854775807", "1.001, 0.502 : -", "23ms"} {
		f.Add(seed, uint8(9))
	}
	f.Fuzz(func(t *testing.T, text string, power uint8) {
		unit := int64(math.Pow10(int(power % 10)))
		if d, ok := Duration(text, time.Duration(unit)); ok && d < 0 {
			t.Errorf("the duration is %v", d)
		}
		got, ok := Scaled(text, unit)
		if !ok {
			return
		}
		exact, ok := new(big.Rat).SetString(text)
		if !ok {
			t.Fatalf("got %d from what is no number", got)
		}
		exact.Mul(exact, big.NewRat(unit, 1))
		if want := new(big.Int).Quo(exact.Num(), exact.Denom()); want.Cmp(big.NewInt(got)) != 0 {
			t.Errorf("got %d, want %v", got, want)
		}
	})
}

// FuzzTime compares with package time, and with a clock that has read nothing before.
func FuzzTime(f *testing.F) {
	f.Add("14/Mar/2026:09:26:53 +0100", "14/Mar/2026:23:59:60 -0030")
	f.Add("2024-02-29T09:26:53.123456789+01:00", "2024/02/29 09:26:53,5")
	f.Add("1773480413.25", "1970-01-01T00:00:00Z")
	f.Fuzz(func(t *testing.T, first, second string) {
		var c Clock
		for _, text := range []string{first, second} {
			got, ok := c.Time(text, 0)
			if fresh, freshOK := new(Clock).Time(text, 0); ok != freshOK || ok && (!got.Equal(fresh) || got.Year() < 1970 || got.Year() > 2261) {
				t.Fatalf("%q gave %v, %t, and on its own %v", text, got, ok, fresh)
			}
			for _, layout := range []string{time.RFC3339Nano, "02/Jan/2006:15:04:05 -0700", time.DateTime} {
				want, err := time.Parse(layout, text)
				_, offset := want.Zone()
				isUsual := want.Format(layout) == text && want.Year() > 1970 && want.Year() < 2261 && max(offset, -offset) < daySeconds
				if err == nil && (ok && !got.Equal(want) || !ok && isUsual) {
					t.Errorf("%q gave %v, %t; want %v", text, got, ok, want)
				}
			}
		}
		c.DateAndTime(first, second)
	})
}
